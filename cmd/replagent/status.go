package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/admin"
	"github.com/replagent/replagent/internal/terminal"
	"github.com/replagent/replagent/replication"
)

const (
	watchInterval = time.Second
	// statusLimit keeps a frozen agent from freezing the command too.
	statusLimit = 10 * time.Second
)

func newStatus() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show this node, and on a primary each standby", Args: cobra.NoArgs}
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object on a line")
	watch := cmd.Flags().Bool("watch", false, "print it again every second until interrupted")
	sources := locatingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		find, err := findAgent(sources)
		if err != nil {
			return err
		}
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		if !*watch {
			return printStatus(ctx, out, find(), *asJSON)
		}
		for ctx.Err() == nil {
			if !*asJSON && terminal.IsTerminal(out) {
				fmt.Fprint(out, terminal.Home)
			} else if !*asJSON {
				fmt.Fprintln(out)
			}
			// A watch is most wanted while the agent restarts.
			if err := printStatus(ctx, out, find(), *asJSON); err != nil && ctx.Err() == nil {
				printError(cmd.ErrOrStderr(), err)
			}
			select {
			case <-ctx.Done():
			case <-time.After(watchInterval):
			}
		}
		return nil
	}
	return cmd
}

func printStatus(ctx context.Context, out io.Writer, client admin.Client, asJSON bool) error {
	ctx, cancel := context.WithTimeout(ctx, statusLimit)
	defer cancel()
	status, err := client.Status(ctx)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the agent with data directory %s has not answered in %s", client.Dir, statusLimit)
	case err != nil:
		return err
	case asJSON:
		return json.NewEncoder(terminal.Lines(out)).Encode(status)
	}
	return writeStatus(out, status)
}

func writeStatus(out io.Writer, s replication.Status) error {
	t := newTable(out)
	t.field("name", s.Name)
	t.field("role", string(s.Role))
	t.field("state", describeState(s.State, s.Ready))
	t.field("epoch", fmt.Sprint(s.Epoch))
	t.field("position", s.Position)
	t.field("failover", s.Failover.Detail)
	if s.Role == ha.RolePrimary {
		t.field("writable", yesNo(s.Writable))
	}
	if s.Role != ha.RolePrimary {
		t.field("primary", s.Primary)
		t.field("lag", describeLag(s.State, s.LagBytes, s.LagSeconds))
		t.field("copy", describeCopy(s.Copy))
		for _, part := range s.Copy.Tables {
			t.field("", "  "+part.Name+": "+terminal.TableProgress(part))
		}
		t.field("reconnects", describeReconnects(s.Reconnects))
	} else if len(s.Standbys) == 0 {
		t.field("standbys", "none")
	}
	for _, cause := range replication.Causes() {
		if f, fired := s.LastFirings[cause]; fired {
			t.field("last "+string(cause), describeFiring(cause, f))
		}
	}
	t.field("waiting on", s.WaitingOn)
	t.field("last error", s.LastError)
	for _, kept := range s.SetAside {
		until := "until you delete it"
		if !kept.Expires.IsZero() {
			until = "until " + kept.Expires.Local().Format(time.DateTime)
		}
		t.field("set aside", fmt.Sprintf("%s (%s; kept %s)", kept.Path, kept.Reason, until))
	}
	if len(s.Standbys) > 0 {
		t.row()
		t.row("STANDBY", "STATE", "POSITION", "LAG", "DETAIL")
	}
	for _, b := range s.Standbys {
		t.row(b.Name, describeState(b.State, b.Ready), b.Position, describeLag(b.State, b.LagBytes, b.LagSeconds), standbyDetail(b))
	}
	if len(s.Members) > 1 {
		t.row()
		t.row("MEMBER", "ROLE", "VOTER", "ADDRESS", "ID")
		for _, m := range s.Members {
			role := string(m.Role)
			if m.Suspecting {
				role += ", suspects the primary"
			}
			t.row(m.Name, role, yesNo(m.Voter), m.Address, string(m.ID))
		}
	}
	return t.Flush()
}

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

func describeState(state replication.State, ready bool) string {
	if ready {
		return string(state) + ", ready"
	}
	return string(state) + ", not ready"
}

func describeLag(state replication.State, bytes int64, seconds float64) string {
	switch {
	case bytes > 0:
		return fmt.Sprintf("%s, %.1fs", terminal.Bytes(bytes), seconds)
	case state == replication.StateStreaming:
		return "none"
	}
	return "unknown"
}

func describeCopy(c replication.CopyStatus) string {
	if c.TotalBytes == 0 {
		return ""
	}
	return terminal.CopyProgress(c)
}

func describeReconnects(counts map[replication.Cause]int) string {
	var parts []string
	for _, cause := range replication.Causes() {
		if counts[cause] > 0 {
			parts = append(parts, fmt.Sprintf("%s %d", cause, counts[cause]))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

func describeFiring(cause replication.Cause, f replication.Firing) string {
	text := fmt.Sprintf("%s, in phase %s at cursor %s", f.Time.Local().Format(time.DateTime), f.Phase, terminal.Bytes(f.CursorBytes))
	if cause == replication.CauseClosed {
		return text
	}
	return fmt.Sprintf("%s, after %s of silence (threshold %s)", text, terminal.Seconds(f.SilenceSeconds), terminal.Seconds(f.ThresholdSeconds))
}

func standbyDetail(b replication.StandbyStatus) string {
	var parts []string
	if b.State == replication.StateCopying && b.Copy.TotalBytes > 0 {
		parts = append(parts, describeCopy(b.Copy))
	}
	if b.WaitingOn != "" {
		parts = append(parts, "waiting on "+b.WaitingOn)
	}
	if b.LastError != "" {
		parts = append(parts, "last error: "+b.LastError)
	}
	return cmp.Or(strings.Join(parts, "; "), "-")
}
