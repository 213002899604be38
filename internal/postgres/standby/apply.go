package standby

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/apply"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// FreshCopy is the way on for a replica that has stopped.
const FreshCopy = "to fetch what differs, run replagent verify --repair, or restart this standby with --overwrite"

// Apply applies the journal's transactions, many in one of the standby's.
func (t *Target) Apply(ctx context.Context, transactions stream.Reader, applied func(stream.Position), work *watchdog.Work) (err error) {
	if t.stream == nil {
		if t.stream, err = t.openReplayer(ctx, work); err != nil {
			return err
		}
	}
	r, before := t.stream, t.state.position
	r.applier.Unchecked = t.unchecked
	err = r.replay(ctx, transactions, applied)
	if err == nil && t.state.position == before {
		err = t.rest(ctx, work)
	}
	switch {
	case err == nil && !r.durable.IsZero():
		t.history.Keep(r.durable)
	case apply.Permanent(err):
		return t.stop(ctx, err, applied, work)
	}
	return err
}

// rest makes the position durable, and notices a database that is no longer the one that was left.
func (t *Target) rest(ctx context.Context, work *watchdog.Work) error {
	if err := t.db.Ping(ctx); err != nil {
		return err
	}
	if r := t.stream; r.durable != t.state.position {
		return r.commit(ctx, func(stream.Position) {})
	}
	return t.db.Do(ctx, "look at the replica's state", work, func(conn *pgx.Conn) error {
		now, err := readState(ctx, conn)
		if err == nil && (now == nil || now.position != t.state.position) {
			return errors.New("it was changed behind the agent's back")
		}
		return err
	})
}

// stop applies the transactions before the one that fails, which were merged
// with it, and records why the replica goes no further.
func (t *Target) stop(ctx context.Context, cause error, applied func(stream.Position), work *watchdog.Work) error {
	failed := t.stream.attempted
	t.Close()
	retry := t.state.stopped == ""
	if server.Code(cause) == server.CheckViolation && !t.unchecked {
		t.unchecked, retry = true, true
	}
	if retry {
		if cause = t.narrow(ctx, failed, applied, work); !apply.Permanent(cause) {
			return cause
		}
	}
	t.state.stopped = strings.ToValidUTF8(cause.Error(), "?")
	if errors.Is(cause, ddl.ErrResync) {
		t.state.stopped = resyncDue + t.state.stopped
	}
	if err := t.db.Do(ctx, "record why the replica stopped", work, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, `UPDATE `+stateTable+` SET stopped = $1 WHERE stopped <> $1`, t.state.stopped)
		return err
	}); err != nil {
		return errors.Join(cause, err)
	}
	if errors.Is(cause, ddl.ErrResync) {
		return cause
	}
	return fmt.Errorf("%w; %s", cause, FreshCopy)
}

// narrow applies one transaction at a time up to failed, so that the replica stops just before the one at fault.
func (t *Target) narrow(ctx context.Context, failed stream.Position, applied func(stream.Position), work *watchdog.Work) error {
	return t.replayOnce(ctx, t.history, applied, work, func(r *replayer) {
		r.singly, r.last, r.applier.Unchecked = true, failed.Offset, t.unchecked
	})
}
