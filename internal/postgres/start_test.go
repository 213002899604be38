package postgres_test

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/check"
	"github.com/replagent/replagent/internal/postgres"
)

// endBlockedSession runs fn while a statement blocks it, and ends the session that then waits.
func endBlockedSession(t *testing.T, db database, statement string, fn func()) {
	obstacle := db.Connect(t)
	obstacle.Run(t, "BEGIN;"+statement)
	done := make(chan struct{})
	go func() {
		defer close(done)
		fn()
	}()
	until(t, func() bool {
		return obstacle.Run(t, "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))") == "t"
	})
	<-done
}

func TestSessionThatEndsDuringTheChecksCountsAsAServerThatIsDown(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	var findings []check.Finding

	endBlockedSession(t, db, "LOCK pg_extension", func() {
		findings = postgres.Check(t.Context(), postgres.Options{URL: db.URL(), Dir: db.dir}, ha.RolePrimary)
	})

	last := findings[len(findings)-1]
	require.Contains(t, last.Detail, "could not be finished")
	require.True(t, postgres.Unreachable(last))
}

func TestSessionThatEndsWhileTheDatabaseIsClaimedIsNoReasonToExit(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	rival, err := db.OpenEngine(false, nil).OpenTarget(t.Context())
	require.NoError(t, err)
	defer rival.Close()

	// To name the holder of the lock, the second agent reads this view.
	endBlockedSession(t, db, "ALTER VIEW pg_stat_activity OWNER TO CURRENT_USER", func() {
		var target io.Closer
		if target, err = db.OpenEngine(false, nil).OpenTarget(t.Context()); err == nil {
			err = target.Close()
		}
	})

	require.NoError(t, err)
}
