package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/replagent/replagent/internal/admin"
	"github.com/replagent/replagent/internal/terminal"
	"github.com/replagent/replagent/replication/verify"
)

// shownKeys is how many keys of one subject are printed without --json.
const shownKeys = 20

func newVerify() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Compare a standby with its primary while writes go on",
		Long:  "Compare a standby with its primary at one position, name what differs, and exit 0\nonly if they are equal.",
		Args:  cobra.NoArgs,
	}
	repair := cmd.Flags().Bool("repair", false, "replace what differs with the primary's data, and compare again")
	asJSON := cmd.Flags().Bool("json", false, "print the report as JSON")
	callsAgent(cmd, func(ctx context.Context, client admin.Client, _ []string) error {
		if status, err := client.Status(ctx); err == nil && !status.Ready {
			fmt.Fprintln(cmd.ErrOrStderr(), "Not ready yet:", terminal.Clean(client.Explain(ctx, 0)))
		}
		report, err := client.Verify(ctx, *repair)
		switch {
		case err != nil:
			return err
		case *asJSON:
			err = json.NewEncoder(terminal.Lines(cmd.OutOrStdout())).Encode(report)
		default:
			writeReport(cmd.OutOrStdout(), report)
		}
		switch {
		case err != nil || report.Equal:
			return err
		case *repair:
			return errors.New("the standby still differs after a repair: see whether something else writes to it")
		}
		return errors.New("the standby differs from the primary: run `replagent verify --repair` to mend it")
	})
	return cmd
}

func writeReport(out io.Writer, r verify.Report) {
	if len(r.Repaired) > 0 {
		fmt.Fprintln(out, "Repaired:")
		writeDifferences(out, r.Repaired)
	}
	if len(r.Skipped) > 0 {
		fmt.Fprintln(out, terminal.Clean("Not compared: "+strings.Join(r.Skipped, ", ")))
	}
	if r.Equal {
		fmt.Fprintf(out, "Equal to the primary at position %s (subjects compared: %d).\n", terminal.Clean(r.Position), r.Subjects)
		return
	}
	fmt.Fprintf(out, "Different from the primary at position %s:\n", terminal.Clean(r.Position))
	writeDifferences(out, r.Differences)
}

func writeDifferences(out io.Writer, differences []verify.Difference) {
	for _, d := range differences {
		fmt.Fprintln(out, " ", terminal.Clean(fmt.Sprintf("%s: %s", d.Subject, d.Kind)))
		for _, key := range d.Keys[:min(len(d.Keys), shownKeys)] {
			fmt.Fprintln(out, "   ", terminal.Clean(fmt.Sprintf("%-7s  %s", key.Kind, key.Key)))
		}
		if hidden := len(d.Keys) - shownKeys; hidden > 0 {
			fmt.Fprintf(out, "    and %d more, which --json lists\n", hidden)
		}
		if d.More {
			fmt.Fprintln(out, "    and others, too many to list")
		}
	}
}
