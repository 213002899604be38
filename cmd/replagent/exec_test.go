package main

import (
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
)

func TestApplicationsExitEndsTheAgent(t *testing.T) {
	t.Parallel()
	run := func(line string) harness.Result {
		return harness.Run(t, "run", "--db", filledDB(t).Path, "--listen", "127.0.0.1:0", "--name", "a", "--exec", line)
	}
	requireExit(t, run(`echo "$REPLAGENT_ROLE $REPLAGENT_EPOCH $REPLAGENT_PRIMARY"; `+harness.Binary(t)+` status --json`), 0, "primary 1 a\n", `"writable":true`)
	requireExit(t, run("exit 2"), exitFailure, "the application failed: exit status 2")
}

func TestKilledAgentTakesEveryProcessOfTheApplication(t *testing.T) {
	t.Parallel()
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	cmd := harness.Command(harness.Binary(t), "run", "--db", filledDB(t).Path, "--listen", "127.0.0.1:0",
		"--exec", `trap '' TERM HUP; sleep 3600 & echo application is up >&2; sleep 3600; true`)
	cmd.Stdout = w
	agent := harness.Spawn(t, cmd)
	require.NoError(t, w.Close())
	harness.Until(t, "the application", func() bool { return strings.Contains(agent.Stderr(), "application is up") })

	agent.Kill()
	_, err = io.ReadAll(r) // It ends when the last process that has the pipe does.
	require.NoError(t, err)
}

func TestCommitOfAStoppingApplicationReachesTheStandby(t *testing.T) {
	t.Parallel()
	source, replica := filledDB(t), sqlitedb.New(t)
	primary := harness.StartPrimary(t, harness.Options{DB: source.Path, Args: []string{
		"--exec", `trap 'sqlite3 -cmd ".timeout 60000" ` + source.Path + ` "CREATE TABLE farewell (x)"; exit' TERM; echo trapped; while :; do sleep 0.1; done`,
	}})
	standby := harness.StartStandby(t, primary, harness.Options{DB: replica.Path})
	standby.CatchUp()
	harness.Until(t, "the primary to know its standby", func() bool {
		standbys := primary.Status().Standbys
		return strings.Contains(primary.Stdout(), "trapped") && len(standbys) == 1 && standbys[0].Ready
	})
	primary.Stop()
	harness.Until(t, "the last commit", func() bool { return strings.Contains(replica.Shell(".tables"), "farewell") })
}

func TestFailingHookIsLoggedAndStopsNothing(t *testing.T) {
	t.Parallel()
	primary := harness.StartPrimary(t, harness.Options{DB: filledDB(t).Path, Settings: harness.Settings{
		"on_role_change": strconv.Quote(`echo "$REPLAGENT_ROLE $REPLAGENT_EPOCH"; exit 7`),
	}})
	record := primary.AwaitLogged("on_role_change failed", 1)
	require.Equal(t, "primary 1", record.Text("output"))
	require.Equal(t, "exit status 7", record.Text("error"))
	require.True(t, primary.Status().Writable)
}
