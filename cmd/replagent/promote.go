package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/replagent/replagent/internal/admin"
	"github.com/replagent/replagent/internal/terminal"
	"github.com/replagent/replagent/replication"
)

func newPromote() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "promote",
		Short: "Make this standby the primary",
		Long: `Make this standby the primary, and return once it takes writes. The old primary
stops writes, hands over everything and becomes a standby, so nothing is lost.

--force is for a primary that is gone for good. Commits that never reached this
standby are lost, and if the old primary still runs, both take writes.`,
		Args: cobra.NoArgs,
	}
	force := cmd.Flags().Bool("force", false, "take over with no quorum if the primary cannot be reached")
	callsAgent(cmd, func(ctx context.Context, client admin.Client, _ []string) error {
		promotion, err := client.Promote(ctx, *force)
		if err == nil {
			writePromotion(terminal.Lines(cmd.OutOrStdout()), promotion)
		}
		return err
	})
	return cmd
}

func writePromotion(out io.Writer, p replication.Promotion) {
	fmt.Fprintf(out, "This node is the primary, in epoch %d.\n", p.Epoch)
	if !p.Forced {
		return
	}
	fmt.Fprintf(out, "It took over by force at position %s. Whatever another primary committed after that is lost here.\n", p.Position)
	if p.MissingBytes > 0 {
		fmt.Fprintf(out, "The old primary was known to have %s more of journal.\n", terminal.Bytes(p.MissingBytes))
	}
	if p.SilentSeconds < 0 {
		fmt.Fprintln(out, "It has not been heard from since this agent started.")
	} else if p.SilentSeconds > 0 {
		fmt.Fprintf(out, "It was last heard from %s ago.\n", terminal.Seconds(p.SilentSeconds))
	}
	fmt.Fprintln(out, "Keep clients away from the old primary until it has rejoined as a standby.")
}
