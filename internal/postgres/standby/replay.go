package standby

import (
	"context"
	"errors"
	"io"
	"math"
	"time"

	"github.com/replagent/replagent/internal/postgres/apply"
	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/restore"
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

// replayOnce replays from the state's position in a session of its own, with the replayer as adjust leaves it.
func (t *Target) replayOnce(ctx context.Context, history stream.History, applied func(stream.Position), work *watchdog.Work,
	adjust func(*replayer),
) error {
	transactions, err := history.Open(t.state.position)
	if err != nil {
		return err
	}
	defer transactions.Close()
	r, err := t.openReplayer(ctx, work)
	if err != nil {
		return err
	}
	defer r.close()
	adjust(r)
	return r.replay(ctx, transactions, applied)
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
