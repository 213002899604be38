package main

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

func TestPostgreSQLFromFirstStartToDetach(t *testing.T) {
	t.Parallel()
	server, state := pgtest.Start(t, pgtest.Options{}), harness.Dir(t)
	server.Admin().Exec(t, "CREATE ROLE agent LOGIN SUPERUSER PASSWORD 'hunter2'")
	source, replica := server.CreateDatabase(t).As("agent", "hunter2"), server.CreateDatabase(t).As("agent", "hunter2")
	source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
	address, token := harness.ReserveAddr(t), filepath.Join(harness.Dir(t), "token")

	start := func(db pgtest.Database, args ...string) *harness.Process {
		cmd := harness.Command(harness.Binary(t), args...)
		cmd.Env = append(cmd.Env, "REPLAGENT_DB="+db.URL(), "REPLAGENT_TOKEN_FILE="+token,
			"XDG_STATE_HOME="+state, "PATH="+pgtest.Find(t, 0).SearchPath())
		return harness.Spawn(t, cmd)
	}
	finish := func(p *harness.Process, code int, says ...string) {
		t.Helper()
		result := p.Wait()
		requireExit(t, result, code, says...)
		require.NotContains(t, result.Stdout+result.Stderr, "hunter2")
	}
	runPrimary := []string{"run", "--listen", address}

	server.Stop(t)
	finish(start(source, runPrimary...), exitFailure, "start the server")
	require.Equal(t, []string{state}, tree(t, state))
	server.Start(t)
	finish(start(source, "check", "--listen", address), 0)

	primary := start(source, runPrimary...)
	finish(start(source, "wait", "--standbys", "0", "--timeout", "1m"), 0)
	standby := start(replica, "run", "--follow", "wss://"+address, "--reconnect-max", "200ms")
	finish(start(replica, "wait", "--timeout", "1m"), 0)
	require.Equal(t, "1", replica.Query(t, "SELECT id FROM t"))
	finish(start(source, "detach"), exitFailure, "stop that agent")
	primary.Signal(syscall.SIGTERM)
	finish(primary, 0, "--db postgres:///")

	server.Stop(t)
	primary = start(source, runPrimary...)
	harness.Until(t, "the primary to wait for its server", func() bool { return start(source, "status").Wait().Code == 0 || !primary.Running() })
	server.Start(t)
	source.Exec(t, "INSERT INTO t VALUES (2)")
	finish(start(replica, "wait", "--timeout", "1m"), 0)
	require.Equal(t, "2", replica.Query(t, "SELECT count(*) FROM t"))
	for _, agent := range []*harness.Process{standby, primary} {
		agent.Signal(syscall.SIGTERM)
		finish(agent, 0)
	}

	finish(start(replica, "detach"), 0, "no longer claims it")
	replica.Exec(t, "INSERT INTO t VALUES (3)")
	require.NoError(t, os.RemoveAll(filepath.Join(state, "replagent")))
	finish(start(source, "detach"), 0, "Detached")
	require.Equal(t, "0", source.Query(t, "SELECT (SELECT count(*) FROM pg_replication_slots) + (SELECT count(*) FROM pg_publication)"))
}
