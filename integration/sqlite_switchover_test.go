package integration

import (
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
	"github.com/replagent/replagent/replication"
)

func TestOpenReadersFollowSchemaChangesThroughSwitchovers(t *testing.T) {
	t.Parallel()
	type node struct {
		db    *sqlitedb.DB
		agent *harness.Agent
		app   *sql.DB
		read  *sql.Stmt
	}
	leader, follower := &node{db: sqlitedb.New(t)}, &node{db: sqlitedb.New(t)}
	leader.db.Shell("PRAGMA journal_mode=WAL; CREATE TABLE t (a, b); INSERT INTO t VALUES ('A', 'B');")
	leader.agent = harness.StartPrimary(t, harness.Options{DB: leader.db.Path, Settings: harness.QuickReconnect()})
	follower.agent = harness.StartStandby(t, leader.agent, harness.Options{
		DB: follower.db.Path, Settings: harness.QuickReconnect().With(harness.Settings{"listen": harness.ReserveAddr(t)}),
	})
	follower.agent.CatchUp()
	for _, n := range []*node{leader, follower} {
		var err error
		n.app = n.db.Open("busy_timeout(0)")
		n.read, err = n.db.Open("busy_timeout(60000)").PrepareContext(t.Context(), "SELECT a || b FROM t")
		require.NoError(t, err)
	}

	for _, columns := range []string{"b, a", "x, a, b", "a, b", "x, b, a"} {
		result := follower.agent.Run("promote")
		require.Zero(t, result.Code, result.Stderr)
		leader, follower = follower, leader
		_, err := follower.app.ExecContext(t.Context(), "DELETE FROM t")
		require.ErrorContains(t, err, "SQLITE_BUSY")

		mustExec(t, leader.app, "BEGIN", "CREATE TABLE n ("+columns+")", "INSERT INTO n (a, b) SELECT a, b FROM t",
			"DROP TABLE t", "ALTER TABLE n RENAME TO t", "COMMIT")
		follower.agent.AwaitStatus("the old primary to follow", func(s replication.Status) bool { return s.Role == ha.RoleStandby && s.Ready })
		follower.agent.CatchUp()
		for _, n := range []*node{leader, follower} {
			var got string
			require.NoError(t, n.read.QueryRowContext(t.Context()).Scan(&got))
			require.Equal(t, "AB", got)
			require.Empty(t, n.agent.Status().SetAside)
		}
		sqlitedb.RequireEqual(t, leader.db, follower.db)
	}
	require.Len(t, append(leader.agent.Logged("copy finished"), follower.agent.Logged("copy finished")...), 1)
}
