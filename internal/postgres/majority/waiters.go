package majority

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/wake"
)

// The sessions, in any database, whose commit is waiting.
const waiters = ` FROM pg_stat_activity WHERE wait_event = 'SyncRep'`

// endWaiters returns once the commits that were waiting can no longer be acknowledged.
func endWaiters(ctx context.Context, conn *pgx.Conn) error {
	pids, err := server.Column[int](ctx, conn, `SELECT pid`+waiters)
	if err == nil {
		err = server.Terminate(ctx, conn, pids)
	}
	if err != nil {
		return fmt.Errorf("end the sessions whose commit is waiting: %w", err)
	}
	return nil
}

// BreakWaits ends each session whose commit has waited for longer than patience,
// until stop is called. It is for a step that a majority cannot do without, and
// that itself waits for those commits: making the slot, or beginning a copy.
func (g *Gate) BreakWaits(ctx context.Context, db *server.DB, patience time.Duration, log *slog.Logger) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		var seen []string
		for wake.After(ctx, patience) == nil {
			if !g.Required() {
				continue
			}
			var count int
			err := db.Use(ctx, func(conn *pgx.Conn) error {
				return conn.QueryRow(ctx, `SELECT array_agg(backend_xid::text) FILTER (WHERE backend_xid IS NOT NULL),
					count(CASE WHEN backend_xid::text = ANY ($1) THEN pg_terminate_backend(pid) END)`+waiters, seen).Scan(&seen, &count)
			})
			if err != nil && ctx.Err() == nil {
				log.Warn("cannot end the commits that wait for a majority", "error", err)
			} else if count > 0 {
				log.Warn("ended sessions whose commit no majority could confirm", "sessions", count)
			}
		}
	}()
	return func() {
		cancel()
		<-ended
	}
}
