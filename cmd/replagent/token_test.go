package main

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/proxy"
	"github.com/replagent/replagent/integration/sqlitedb"
	"github.com/replagent/replagent/replication"
)

func TestTokenIsReplacedWithNoRestart(t *testing.T) {
	t.Parallel()
	source, replica := filledDB(t), sqlitedb.New(t)
	primary := harness.StartPrimary(t, harness.Options{DB: source.Path})
	link := proxy.Start(t, primary.Addr)
	standby := harness.StartStandby(t, primary, harness.Options{DB: replica.Path, Via: link.Addr(), Settings: harness.QuickReconnect()})
	standby.CatchUp()
	old, fresh := primary.Token(), replication.NewToken().Reveal()
	reload := func(agent *harness.Agent, outcome string, lines ...string) {
		before := len(agent.Logged(outcome))
		require.NoError(t, os.WriteFile(agent.TokenFile, []byte(strings.Join(lines, "\r\n")), 0o600))
		agent.Signal(syscall.SIGHUP)
		agent.AwaitLogged(outcome, before+1)
	}
	writes := 0
	requireNewLinkWorks := func() {
		link.Cut()
		writes++
		require.NoError(t, source.Write(t.Context(), writes))
		standby.CatchUp()
	}

	reload(primary, "reload failed", "half a token")
	requireNewLinkWorks()
	for _, lines := range [][]string{{old, fresh}, {fresh, old}, {fresh}} {
		for _, agent := range []*harness.Agent{primary, standby} {
			reload(agent, "settings reloaded", lines...)
			requireNewLinkWorks()
		}
	}
	sqlitedb.RequireEqual(t, source, replica)

	require.NoError(t, os.WriteFile(standby.TokenFile, []byte(old), 0o600))
	requireExit(t, standby.Run("check"), exitFailure, "not made from this token")
}
