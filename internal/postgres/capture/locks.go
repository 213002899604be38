package capture

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/watchdog"
)

// lockHolder returns a *blockedError that names who has locked a table. Given
// no table, it looks for a lock that keeps readers out of any. With nobody
// to name, it returns otherwise.
func lockHolder(ctx context.Context, conn *pgx.Conn, table uint32, otherwise error) error {
	holders, err := server.Column[string](ctx, conn, `
		SELECT format('lock on %s held by %s', c.oid::regclass, coalesce('pid ' || l.pid, 'a prepared transaction'))
		FROM pg_locks l JOIN pg_class c ON c.oid = l.relation JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE l.granted AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
		  AND (c.oid = $1 OR ($1 = 0 AND l.mode = 'AccessExclusiveLock' AND c.relkind IN ('r', 'p', 'S') AND `+schema.UserSchema+`))
		ORDER BY l.mode = 'AccessShareLock' LIMIT 1`, table)
	switch {
	case err != nil:
		return err
	case len(holders) > 0:
		return &blockedError{holders[0]}
	case server.Code(otherwise) == server.LockNotAvailable:
		return &blockedError{"a lock on a busy table"}
	}
	return otherwise
}

// blockedError says that something outside the agent must end first.
type blockedError struct{ on string }

func (e *blockedError) Error() string { return "waiting for " + e.on }

func isBlocked(err error) bool {
	_, blocked := errors.AsType[*blockedError](err)
	return blocked
}

// patiently calls fn until it is not blocked, and reports each wait to work.
func patiently(ctx context.Context, work *watchdog.Work, fn func() error) error {
	done := func() {}
	defer func() { done() }()
	for {
		err := fn()
		blocked, ok := errors.AsType[*blockedError](err)
		if !ok {
			return err
		}
		next := work.Wait(blocked.on)
		done()
		done = next
		if err := wake.After(ctx, retryPeriod); err != nil {
			return fmt.Errorf("%w: %w", blocked, err)
		}
	}
}
