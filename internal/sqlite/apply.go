package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

const (
	// mergeTime bounds how long readers wait while a backlog is merged.
	mergeTime = 100 * time.Millisecond
	// Under steady traffic the floor rises once a floorPause.
	floorPause = 5 * time.Second
	// Housekeeping, which syncs, waits until nothing was applied for quietTime.
	quietTime = 500 * time.Millisecond
)

// Apply implements replication.Target.
func (t *Target) Apply(ctx context.Context, transactions stream.Reader, applied func(stream.Position), work *watchdog.Work) error {
	if t.replica == nil {
		return errors.New("there is no replica to apply to")
	}
	err := t.apply(ctx, transactions, applied, work)
	if err == nil {
		return nil
	}
	if errors.Is(err, errMismatch) {
		t.refuted = err
	}
	// A stop between transactions leaves the replica fit to have its floor raised.
	if ctx.Err() != nil && !t.replica.writing {
		return err
	}
	return errors.Join(err, t.closeReplica(err))
}

func (t *Target) apply(ctx context.Context, transactions stream.Reader, applied func(stream.Position), work *watchdog.Work) error {
	next, err := nextTransaction(ctx, transactions)
	if errors.Is(err, io.EOF) {
		return t.idle(ctx, work)
	}
	for err == nil {
		var last transaction
		if last, next, err = t.merge(ctx, transactions, next, work); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if err := t.replica.commit(ctx, work); err != nil {
			return fmt.Errorf("apply the transaction at %s: %w", last.position, err)
		}
		t.at, t.appliedAt = last.point(), time.Now()
		applied(t.at.Position)
		if err := t.replica.checkpoint(ctx, err == nil); err != nil {
			return err
		}
		if time.Since(t.floorAt) >= floorPause {
			if err := t.maintain(); err != nil {
				return err
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// merge writes first, and what may share its commit. It returns the last that
// it wrote, and the next or io.EOF.
func (t *Target) merge(ctx context.Context, transactions stream.Reader, first transaction, work *watchdog.Work,
) (last, next transaction, err error) {
	r := t.replica
	if err := r.begin(ctx, work); err != nil {
		return last, next, err
	}
	if first.mark.Gap {
		if err := t.keepWayBack(ctx, "the primary changed while its agent was not following it", first.mark.State, work); err != nil {
			return last, next, err
		}
	}
	deadline := time.Now().Add(mergeTime)
	for last = first; ; last = next {
		r.schema = r.schema || last.mark.Schema
		if err := replay(ctx, r.table, &t.decoder, last, transactions, work, r.put); err != nil {
			return last, next, fmt.Errorf("apply the transaction at %s: %w", last.position, err)
		}
		if r.table.State() != last.mark.State {
			return last, next, fmt.Errorf("%w at %s", errMismatch, last.position)
		}
		// SQLite can't truncate pages that the same transaction added, and an
		// undo file must begin at a commit.
		next, err = nextTransaction(ctx, transactions)
		if err != nil || next.mark.Gap || next.mark.State.Pages < last.mark.State.Pages || time.Now().After(deadline) {
			return last, next, err
		}
	}
}

// idle is Apply with nothing to apply.
func (t *Target) idle(ctx context.Context, work *watchdog.Work) error {
	if err := t.replica.verify(ctx, work); err != nil {
		return err
	}
	if time.Since(t.appliedAt) < quietTime {
		return nil
	}
	if err := t.replica.tidy(ctx); err != nil {
		return err
	}
	return t.maintain()
}

func (t *Target) maintain() error {
	defer t.listAside()
	return errors.Join(t.undo.Expire(time.Now()), t.raiseFloor())
}

// raiseFloor makes the replica's position durable, which frees the journal
// before it.
func (t *Target) raiseFloor() error {
	t.floorAt = time.Now()
	if t.at == t.record.Floor {
		return nil
	}
	if err := errors.Join(t.history.Sync(), t.replica.sync()); err != nil {
		return err
	}
	if err := t.update(func(r *record) { r.Floor = t.at }); err != nil {
		return err
	}
	t.history.Keep(t.at.Position)
	return nil
}
