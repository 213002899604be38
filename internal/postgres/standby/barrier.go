package standby

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/watchdog"
)

// The triggers stay on a primary once it has them, since adding or dropping one
// locks its table. What moves is the body of their function.
const (
	// On a primary not even a superuser gets by: its commit would be lost.
	shutFunction = functionHead + `
	BEGIN
	  RAISE read_only_sql_transaction USING MESSAGE = format('cannot execute %s on a fenced database', TG_OP),
	    HINT = 'Write to the primary. This database is changing role under replagent.';
	END $$`
	openFunction = functionHead + ` BEGIN RETURN NULL; END $$`

	refusingQuery = `SELECT EXISTS (SELECT FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
		WHERE (n.nspname, p.proname) = ('` + server.Name + `', 'refuse') AND p.prosrc LIKE '%RAISE%')`

	writerPoll = 20 * time.Millisecond
	// writerPatience lets the caller decide again whether it still wants the fence.
	writerPatience = 2 * time.Second
)

// Those who may still commit a write, though they could not be ended.
const writersQuery = `
	SELECT format('the open transaction of pid %s, which the agent may not end', pid) FROM pg_stat_activity
	WHERE pid = ANY ($1) AND (backend_xid IS NOT NULL OR
	  pid IN (SELECT pid FROM pg_locks WHERE locktype = 'relation' AND mode = 'RowExclusiveLock'))
	UNION ALL SELECT format('COMMIT PREPARED or ROLLBACK PREPARED %L', gid) FROM pg_prepared_xacts WHERE database = current_database()`

// FencePrimary returns once the application can commit no change to a primary's
// tables. It does nothing to a standby's database, which is fenced already.
func FencePrimary(ctx context.Context, conn *pgx.Conn, database string, log *slog.Logger, work *watchdog.Work) error {
	if s, err := readState(ctx, conn); s != nil || err != nil {
		return err
	}
	if err := quietly(ctx, conn); err != nil {
		return err
	}
	if err := server.Exec(ctx, conn, installSchema, shutFunction, setReadOnly(database)); err != nil {
		return fmt.Errorf("make the database read-only, for which the agent's role must own it: %w", err)
	}
	spared, err := endSessions(ctx, conn, log)
	if err != nil {
		return err
	}
	// Any lock in the way is that of a session that has come since, or of autovacuum.
	for began := time.Now(); ; {
		guarding := guardTables(ctx, conn)
		if guarding != nil && (server.Code(guarding) != server.LockNotAvailable || time.Since(began) > writerPatience) {
			return fmt.Errorf("guard the tables against writes: %w", guarding)
		}
		if guarding != nil {
			if spared, err = endSessions(ctx, conn, log); err != nil {
				return err
			}
		}
		if err := awaitWriters(ctx, conn, spared, work); err != nil || guarding == nil {
			return err
		}
	}
}

// quietly keeps event triggers from seeing the session's statements, and has it
// push autovacuum aside at once. Only a superuser's can do either.
func quietly(ctx context.Context, conn *pgx.Conn) error {
	return server.Exec(ctx, conn, `SELECT set_config('session_replication_role', 'replica', false), set_config('deadlock_timeout', '10ms', false)
		WHERE current_setting('is_superuser')::bool`)
}

// guardTables adds the missing triggers. It outwaits autovacuum, which gives way after deadlock_timeout.
func guardTables(ctx context.Context, conn *pgx.Conn) error {
	if err := server.Exec(ctx, conn, `SET synchronous_commit = off`,
		`SELECT set_config('lock_timeout', (setting::int + 100)::text, false) FROM pg_settings WHERE name = 'deadlock_timeout'`); err != nil {
		return err
	}
	if err := server.ExecEach(ctx, conn, guardQuery); err != nil {
		return err
	}
	return server.Exec(ctx, conn, "RESET synchronous_commit", "RESET lock_timeout", server.EmptyCommit)
}

// endSessions ends the application's sessions, and returns those that it may not.
func endSessions(ctx context.Context, conn *pgx.Conn, log *slog.Logger) (spared []int, err error) {
	sessions, err := server.Sessions(ctx, conn)
	if err != nil {
		return nil, fmt.Errorf("list the application's sessions: %w", err)
	}
	return end(ctx, conn, sessions, log)
}

func end(ctx context.Context, conn *pgx.Conn, sessions []server.Session, log *slog.Logger) (spared []int, err error) {
	var pids []int
	for _, s := range sessions {
		if s.Endable {
			pids = append(pids, s.PID)
		} else {
			spared = append(spared, s.PID)
		}
	}
	if len(spared) > 0 {
		log.Warn("sessions from before the change of role cannot be ended: only a superuser ends a superuser's, and others need pg_signal_backend", "pids", spared)
	}
	if err := server.Terminate(ctx, conn, pids); err != nil {
		return nil, fmt.Errorf("end the application's sessions: %w", err)
	}
	return spared, nil
}

func awaitWriters(ctx context.Context, conn *pgx.Conn, spared []int, work *watchdog.Work) error {
	for began := time.Now(); ; {
		writers, err := server.Column[string](ctx, conn, writersQuery, spared)
		if err != nil || len(writers) == 0 {
			return err
		}
		if time.Since(began) > writerPatience {
			return fmt.Errorf("the fence is waiting for %s", writers[0])
		}
		done := work.Wait(writers[0])
		err = wake.After(ctx, writerPoll)
		if done(); err != nil {
			return fmt.Errorf("wait for %s: %w", writers[0], err)
		}
	}
}

// Fenced reports whether the agent keeps the application from writing.
func Fenced(ctx context.Context, conn *pgx.Conn) (fenced bool, err error) {
	err = conn.QueryRow(ctx, refusingQuery).Scan(&fenced)
	return fenced, err
}

// Unfence opens a fenced primary's database. It ends the sessions that began
// behind the fence, since they would stay read-only.
func Unfence(ctx context.Context, conn *pgx.Conn, database string, log *slog.Logger) error {
	if s, err := readState(ctx, conn); err != nil {
		return err
	} else if s != nil {
		return errors.New("the database is a standby's")
	}
	if err := quietly(ctx, conn); err != nil {
		return err
	}
	// They are listed first, so that no session that can write is ended.
	sessions, err := server.Sessions(ctx, conn)
	if err != nil {
		return err
	}
	if err := server.Exec(ctx, conn, openFunction, unsetReadOnly(database)); err != nil {
		return fmt.Errorf("make the database writable: %w", err)
	}
	_, err = end(ctx, conn, sessions, log)
	return err
}

func setReadOnly(database string) string {
	return "ALTER DATABASE " + server.Ident(database) + " SET default_transaction_read_only = on"
}

func unsetReadOnly(database string) string {
	return "ALTER DATABASE " + server.Ident(database) + " RESET default_transaction_read_only"
}
