package standby

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/apply"
	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/restore"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

const (
	// mergeTime bounds how long readers wait to see a transaction that is being merged with later ones.
	mergeTime = 500 * time.Millisecond
	// syncPeriod is how often a commit waits for the disk. What a crash undoes is
	// applied again from the journal, which is kept back to the last such commit.
	syncPeriod = time.Second
)

// FreshCopy is the way on for a replica that has stopped.
const FreshCopy = "to fetch what differs, run replagent verify --repair, or restart this standby with --overwrite"

// replayer applies journal transactions, and moves the state's position with them.
type replayer struct {
	applier   *apply.Applier
	migration migration
	records   *change.Reader
	state     *state

	// keep, if set, chooses the records to apply. Last is the offset to stop at.
	keep func(*change.Record) bool
	last stream.Offset
	// singly commits each journal transaction by itself.
	singly bool

	// attempted is the end of the newest transaction that was begun, and
	// durable the newest position that a crash cannot undo.
	attempted, durable stream.Position
	synced             time.Time
}

func (t *Target) openReplayer(ctx context.Context, work *watchdog.Work) (*replayer, error) {
	s := t.state
	applier, err := apply.Open(ctx, t.db, s.searchPath, work)
	if err != nil {
		return nil, err
	}
	r := &replayer{applier: applier, records: change.NewReader(), state: s, last: math.MaxUint64, attempted: s.position}
	r.migration = migration{applier: applier, replayer: ddl.Replayer{
		Restorer: &restore.Restorer{DB: t.db, Work: work, Logger: t.opts.Logger}, SearchPath: s.searchPath,
	}}
	return r, nil
}

func (r *replayer) close() { r.applier.Close() }

// replay applies transactions until there is none left.
func (r *replayer) replay(ctx context.Context, transactions stream.Reader, applied func(stream.Position)) error {
	add := func(record *change.Record) error {
		if r.keep != nil && !r.keep(record) {
			return nil
		}
		return r.migration.add(ctx, record)
	}
	for began := time.Now(); r.attempted.Offset < r.last; {
		commit, err := transactions.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		r.attempted = commit.Position
		if err := r.records.Each(transactions, add); err != nil {
			return err
		}
		if r.singly || r.migration.begun() || time.Since(began) > mergeTime {
			if err := r.commit(ctx, applied); err != nil {
				return err
			}
			began = time.Now()
		}
	}
	if r.attempted == r.state.position {
		return nil
	}
	return r.commit(ctx, applied)
}

func (r *replayer) commit(ctx context.Context, applied func(stream.Position)) error {
	if err := r.migration.end(ctx); err != nil {
		return err
	}
	durable := time.Since(r.synced) >= syncPeriod
	if err := r.applier.Commit(ctx, durable, moveSQL, moveValues(r.state.position, r.attempted)...); err != nil {
		return err
	}
	if r.state.position, r.state.stopped = r.attempted, ""; durable {
		r.durable, r.synced = r.attempted, time.Now()
	}
	applied(r.attempted)
	return nil
}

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

func (t *Target) narrow(ctx context.Context, failed stream.Position, applied func(stream.Position), work *watchdog.Work) error {
	transactions, err := t.history.Open(t.state.position)
	if err != nil {
		return err
	}
	defer transactions.Close()
	r, err := t.openReplayer(ctx, work)
	if err != nil {
		return err
	}
	defer r.close()
	r.singly, r.last, r.applier.Unchecked = true, failed.Offset, t.unchecked
	return r.replay(ctx, transactions, applied)
}
