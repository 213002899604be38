package server

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/wake"
)

// SlotName is SQL for the name of this database's slot and walsender. It does not
// depend on the data directory, so an agent that lost its own leaves no slot behind.
const SlotName = `('` + Name + `_' || ` + thisDatabase + `)`

// EmptyCommit changes nothing, and yet writes a commit to the WAL.
const EmptyCommit = `SELECT pg_logical_emit_message(true, '` + Name + `', '')::text`

const (
	thisDatabase = `(SELECT oid FROM pg_database WHERE datname = current_database())`
	sessionPoll  = 2 * time.Millisecond
)

// A session holds this lock from before it reads its database's settings until
// after it shows in pg_stat_activity.
const startingQuery = `
	SELECT pid FROM pg_locks WHERE locktype = 'object' AND classid = 'pg_database'::regclass AND objid = ` + thisDatabase + `
	  AND mode = 'RowExclusiveLock' AND pid IS NOT NULL`

// Session is one of the application's.
type Session struct {
	PID int
	// Endable is set if the agent's role may terminate it.
	Endable bool
}

// Sessions lists those in this database, other than the agent's and walsenders.
// Any that it does not list reads the database's settings after the call began.
func Sessions(ctx context.Context, conn *pgx.Conn) ([]Session, error) {
	starting, err := Column[int](ctx, conn, startingQuery)
	if err != nil {
		return nil, err
	}
	if err := awaitNone(ctx, conn, startingQuery+` AND pid = ANY ($1)`, starting); err != nil {
		return nil, err
	}
	return Rows[Session](ctx, conn, `
		SELECT pid, current_setting('is_superuser')::bool OR
		  (NOT r.rolsuper AND (pg_has_role(r.oid, 'USAGE') OR pg_has_role('pg_signal_backend', 'USAGE')))
		FROM pg_stat_activity a JOIN pg_roles r ON r.oid = a.usesysid
		WHERE datname = current_database() AND backend_type IS DISTINCT FROM 'walsender'
		  AND NOT (r.rolname = session_user AND application_name IN (current_setting('application_name'), '`+Name+` pg_dump'))`)
}

// Terminate ends sessions, and returns once they are gone.
func Terminate(ctx context.Context, conn *pgx.Conn, pids []int) error {
	return awaitNone(ctx, conn, `SELECT pid FROM (SELECT pid FROM pg_stat_activity WHERE pid = ANY ($1) OFFSET 0) chosen
		WHERE pg_terminate_backend(pid)`, pids)
}

// awaitNone repeats a query that narrows a list of sessions until none is left.
func awaitNone(ctx context.Context, conn *pgx.Conn, query string, pids []int) (err error) {
	for len(pids) > 0 {
		if pids, err = Column[int](ctx, conn, query, pids); err != nil || len(pids) == 0 {
			return err
		}
		if err := wake.After(ctx, sessionPoll); err != nil {
			return fmt.Errorf("wait for the session with pid %d: %w", pids[0], err)
		}
	}
	return nil
}

// Rival fails with ErrClaimed if another agent holds the database. It takes no lock.
func Rival(ctx context.Context, conn *pgx.Conn) error {
	holder, err := Holder(ctx, conn)
	if holder != "" && holder != conn.PgConn().ParameterStatus("application_name") {
		return fmt.Errorf("%w: %q; stop it first", ErrClaimed, holder)
	}
	return err
}
