package server

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/wake"
)

// The advisory locks are (lockSpace, agentLock), held by one session of the
// agent, and (lockSpace, workerLock), shared by all its others.
const (
	lockSpace  = 0x7265706c // "repl"
	agentLock  = 1
	workerLock = 2

	// claimPatience covers the time that the server takes to notice a killed agent.
	claimPatience  = 2 * time.Second
	lockPoll       = 5 * time.Millisecond
	controlTimeout = 10 * time.Second
)

const holders = `
	FROM pg_locks l JOIN pg_stat_activity a USING (pid)
	WHERE l.locktype = 'advisory' AND l.granted AND (l.classid, l.objid, l.objsubid) = ($1, $2, 2)
	  AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())`

// ErrClaimed means that another agent holds the database.
var ErrClaimed = errors.New("another agent is using this database")

// Claim makes sure that the server answers and that this agent holds the
// database, taking the lock again if its session was lost.
func (db *DB) Claim(ctx context.Context) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.control != nil {
		if db.ask(ctx, func(ctx context.Context, conn *pgx.Conn) error { return conn.Ping(ctx) }) == nil {
			return nil
		}
		Close(db.control)
		db.control = nil
		db.pool.Reset()
	}
	conn, err := db.Visit(ctx)
	if err != nil {
		return err
	}
	if err := db.lock(ctx, conn); err != nil {
		Close(conn)
		return err
	}
	db.control = conn
	return nil
}

// Holder names the agent that holds the database, or returns "".
func Holder(ctx context.Context, conn *pgx.Conn) (string, error) {
	names, err := Column[string](ctx, conn, `SELECT application_name`+holders, lockSpace, agentLock)
	return strings.Join(names, ""), err
}

// Ping fails if the session that holds the lock has been lost.
func (db *DB) Ping(ctx context.Context) error {
	return db.onControl(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		if err := conn.Ping(ctx); err != nil {
			return fmt.Errorf("the database server does not answer: %w", err)
		}
		return nil
	})
}

func (db *DB) lock(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	for deadline := time.Now().Add(claimPatience); ; {
		var got bool
		if err := conn.QueryRow(ctx, `SELECT pg_try_advisory_lock($1, $2)`, lockSpace, agentLock).Scan(&got); err != nil || got {
			return err
		}
		// A holder with our own name is a session that was cut off unnoticed by the server.
		var (
			pid   int
			name  string
			ended bool
		)
		err := conn.QueryRow(ctx, `SELECT pid, application_name,
			CASE WHEN application_name = current_setting('application_name') THEN pg_terminate_backend(pid) ELSE false END`+
			holders, lockSpace, agentLock).Scan(&pid, &name, &ended)
		switch {
		case err != nil && !errors.Is(err, pgx.ErrNoRows):
			return fmt.Errorf("find who holds the database: %w", err)
		case err == nil && !ended && time.Now().After(deadline):
			return fmt.Errorf("%w: %q, whose session on the server has pid %d; stop it first", ErrClaimed, name, pid)
		}
		if err := wake.After(ctx, lockPoll); err != nil {
			return err
		}
	}
}

// ask runs a short query on the control session. The caller's cancellation is
// kept from it, since that would close the session and drop the lock.
func (db *DB) ask(ctx context.Context, fn func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), controlTimeout)
	defer cancel()
	return fn(ctx, db.control)
}

func (db *DB) onControl(ctx context.Context, fn func(context.Context, *pgx.Conn) error) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.control == nil {
		return errors.New("the connection to the database server is lost")
	}
	return db.ask(ctx, fn)
}

func enlist(ctx context.Context, conn *pgx.Conn) error {
	return Exec(ctx, conn, fmt.Sprintf(`SELECT pg_catalog.pg_advisory_lock_shared(%d, %d)`, lockSpace, workerLock))
}

// Evict returns once no working session of this agent or an earlier one is
// left. After that, no commit can land that the caller has not asked for.
func (db *DB) Evict(ctx context.Context) error {
	if err := db.Claim(ctx); err != nil {
		return err
	}
	db.pool.Reset()
	for {
		var left int
		err := db.onControl(ctx, func(ctx context.Context, conn *pgx.Conn) error {
			return conn.QueryRow(ctx, `SELECT count(pg_terminate_backend(pid))`+holders, lockSpace, workerLock).Scan(&left)
		})
		if err != nil {
			return fmt.Errorf("end the sessions left from before: %w", err)
		}
		if left == 0 {
			return nil
		}
		if err := wake.After(ctx, lockPoll); err != nil {
			return err
		}
	}
}
