package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
	"github.com/replagent/replagent/replication"
)

func TestWitnessJoinsAndIsRemoved(t *testing.T) {
	t.Parallel()
	primary := harness.StartPrimary(t, harness.Options{DB: filledDB(t).Path})
	dir := harness.Dir(t)
	settings := []string{
		"--name", "w & co", "--ha-witness", "--data-dir", dir, "--listen", harness.ReserveAddr(t),
		"--follow", "wss://" + primary.Addr, "--token-file", primary.TokenFile,
	}
	requireExit(t, harness.Run(t, append([]string{"check"}, settings...)...), 0, "the role witness")
	witness := harness.Spawn(t, harness.Command(harness.Binary(t), append([]string{"run"}, settings...)...))
	primary.AwaitStatus("the witness", func(s replication.Status) bool { return len(s.Members) == 2 && s.Members[1].Voter })
	require.Regexp(t, `(?s)failover +manual.*MEMBER.*\nw & co +witness +yes +wss://`, primary.Run("status").Stdout)
	requireExit(t, harness.Run(t, "promote", "--data-dir", dir), exitFailure, "witness")
	requireExit(t, harness.Run(t, "remove", "primary", "--data-dir", dir), exitFailure, "not the primary")

	requireExit(t, primary.Run("remove", "nobody"), exitFailure, "nobody")
	requireExit(t, primary.Run("remove", "w & co", "--timeout", "1m"), 0)
	require.Len(t, primary.Status().Members, 1)
	requireExit(t, witness.Wait(), exitFailure, "removed")
	requireExit(t, harness.Run(t, "detach", "--data-dir", dir), 0)
}

func TestForcedPromotionSaysWhatMayBeLost(t *testing.T) {
	t.Parallel()
	text := func(p replication.Promotion) string {
		var out strings.Builder
		writePromotion(&out, p)
		return out.String()
	}
	require.Equal(t, "This node is the primary, in epoch 2.\n", text(replication.Promotion{Epoch: 2}))
	require.Regexp(t, `(?s)position 1/5.*lost.*2.0 KiB more.*1.5s ago`, text(replication.Promotion{Forced: true, Position: "1/5", MissingBytes: 2048, SilentSeconds: 1.5}))
	require.Contains(t, text(replication.Promotion{Forced: true, SilentSeconds: -1}), "not been heard from")
}

func TestStoredRoleOverrulesTheFirstSettings(t *testing.T) {
	t.Parallel()
	source, replica := filledDB(t), sqlitedb.New(t)
	a := harness.StartPrimary(t, harness.Options{DB: source.Path, Settings: harness.QuickReconnect()})
	b := harness.StartStandby(t, a, harness.Options{
		DB: replica.Path, Args: []string{"--overwrite"}, Settings: harness.Settings{"listen": harness.ReserveAddr(t)},
	})
	b.CatchUp()
	requireExit(t, b.Run("promote", "--timeout", "1m"), 0, "primary, in epoch 2")
	require.NoError(t, replica.Write(t.Context(), 1))
	b.AwaitStandbys(1)

	a.Stop()
	b.Stop()
	requireExit(t, b.Run("check"), 0, "the role primary")
	b.Start()
	b.AwaitStatus("writes", func(s replication.Status) bool { return s.Writable })
	requireExit(t, a.Run("check"), 0, "the role standby", "its primary is standby")
	a.Options.Args = []string{"--overwrite"}
	a.Start()
	require.NoError(t, replica.Write(t.Context(), 2))
	a.CatchUp()
	sqlitedb.RequireEqual(t, replica, source)
	written, err := source.Written(t.Context())
	require.NoError(t, err)
	require.Equal(t, 2, written)
}
