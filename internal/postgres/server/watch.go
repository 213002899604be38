package server

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/watchdog"
)

const watchPeriod = 250 * time.Millisecond

// What one session is doing: the lock that it waits for and who is in the way,
// or else whether the server is executing a statement for it.
const activityQuery = `
	SELECT coalesce((
	    SELECT CASE WHEN l.locktype = 'relation' THEN 'lock on ' || l.relation::regclass::text || ' held by'
	                WHEN l.locktype IN ('transactionid', 'virtualxid') THEN 'open transaction of'
	                ELSE l.locktype || ' lock held by' END
	           || coalesce(' pid ' || nullif(array_to_string(pg_blocking_pids(a.pid), ', '), '0'), ' a prepared transaction')
	    FROM pg_locks l WHERE l.pid = a.pid AND NOT l.granted LIMIT 1), ''),
	  coalesce(a.state = 'active' AND a.wait_event_type IS DISTINCT FROM 'Client', false),
	  a.query_start
	FROM pg_stat_activity a WHERE a.pid = $1`

// Watch reports to work what holds up a session, until stop is called: a lock,
// by name, or a long statement, as the server being busy with task. Both are
// read from the server, so a session that is merely stuck reports nothing.
func (db *DB) Watch(ctx context.Context, pid uint32, task string, work *watchdog.Work) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	timer := time.AfterFunc(watchPeriod, func() {
		defer close(ended)
		db.watch(ctx, pid, task, work)
	})
	return func() {
		cancel()
		if !timer.Stop() {
			<-ended
		}
	}
}

func (db *DB) watch(ctx context.Context, pid uint32, task string, work *watchdog.Work) {
	done := func() {}
	defer func() { done() }()
	var before time.Time
	for {
		var (
			lock    string
			running bool
			started *time.Time
		)
		err := db.onControl(ctx, func(ctx context.Context, conn *pgx.Conn) error {
			return conn.QueryRow(ctx, activityQuery, pid).Scan(&lock, &running, &started)
		})
		next := func() {}
		switch {
		case err != nil || started == nil:
		case lock != "":
			next = work.Wait(lock)
		case !started.Equal(before):
			before = *started
			work.Advance(1)
		case running:
			next = work.Wait(fmt.Sprintf("the server to %s (pid %d)", task, pid))
		}
		done()
		done = next
		if wake.After(ctx, watchPeriod) != nil {
			return
		}
	}
}

// Do calls fn with a watched session from the pool, and names the task in its error.
func (db *DB) Do(ctx context.Context, task string, work *watchdog.Work, fn func(*pgx.Conn) error) error {
	err := db.Use(ctx, func(conn *pgx.Conn) error {
		defer db.Watch(ctx, conn.PgConn().PID(), task, work)()
		return fn(conn)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", task, err)
	}
	work.Advance(1)
	return nil
}
