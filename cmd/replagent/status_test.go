package main

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/replication"
)

func TestStatusAndWaitOnAPair(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	var fields map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(p.standby.Run("status", "--json").Stdout), &fields))
	for _, name := range strings.Fields("name role state ready epoch primary position lag_bytes lag_seconds copy reconnects waiting_on last_error") {
		require.Contains(t, fields, name)
	}
	require.JSONEq(t, "[]", string(fields["standbys"]))
	p.primary.AwaitStandbys(1)
	require.Regexp(t, `(?s)role +primary\n.*STANDBY.*\nstandby `, p.primary.Run("status").Stdout)

	requireExit(t, p.primary.Run("wait", "--standbys", "2", "--timeout", "100ms"), exitFailure, "timed out after 100ms", "standbys needed: 2, seen: 1")
	requireExit(t, p.standby.Run("wait", "--standbys", "1"), exitUsage, "only for a primary")

	p.primary.Stop()
	p.standby.AwaitStatus("the cause", func(s replication.Status) bool { return strings.Contains(s.LastError, "refused") })
	requireExit(t, p.standby.Run("wait", "--timeout", "100ms"), exitFailure, "standby standby is connecting", "refused")
}

func TestWatchCarriesOnThroughARestart(t *testing.T) {
	t.Parallel()
	primary := harness.NewPrimary(t, harness.Options{DB: filledDB(t).Path})
	watch := harness.Spawn(t, harness.Command(harness.Binary(t), "status", "--watch", "--json", "--data-dir", primary.DataDir))
	harness.Until(t, "the absence", func() bool { return strings.Contains(watch.Stderr(), "no agent is running") })
	primary.Start()
	harness.Until(t, "two lines", func() bool { return strings.Count(watch.Stdout(), "\n") >= 2 })
	watch.Signal(syscall.SIGINT)
	requireExit(t, watch.Wait(), 0)
	for line := range strings.Lines(watch.Stdout()) {
		require.True(t, json.Valid([]byte(line)), line)
	}
}

func TestPeersCannotSteerTheTerminal(t *testing.T) {
	t.Parallel()
	const hostile = "x\x1b[2J\r\n\u009b"
	var out strings.Builder
	require.NoError(t, writeStatus(&out, replication.Status{
		Role: ha.RoleStandby, Primary: hostile, WaitingOn: hostile, LastError: hostile,
		Standbys: []replication.StandbyStatus{{Name: hostile, Position: hostile, WaitingOn: hostile, LastError: hostile}},
	}))
	require.Equal(t, 7, strings.Count(out.String(), `x\u001b[2J\u000d\u000a\u009b`), out.String())
}

func TestStatusShowsEachTableAndEachGuardsLastFiring(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	require.NoError(t, writeStatus(&out, replication.Status{
		Role: ha.RoleStandby,
		Copy: replication.CopyStatus{TotalBytes: 4096, Tables: []replication.TableStatus{
			{Name: "public.orders", DoneBytes: 1024, TotalBytes: 4096, BytesPerSecond: 1024, ETASeconds: 3},
		}},
		LastFirings: map[replication.Cause]replication.Firing{
			replication.CauseCopyStall: {Phase: "copy", CursorBytes: 1024, ThresholdSeconds: 2, SilenceSeconds: 2.5},
		},
	}))
	require.Contains(t, out.String(), "public.orders: 1.0 KiB of 4.0 KiB, 1.0 KiB/s, ETA 3s")
	require.Regexp(t, `last copy_stall .*in phase copy at cursor 1.0 KiB, after 2.5s of silence \(threshold 2s\)`, out.String())
}
