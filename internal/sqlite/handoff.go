package sqlite

import (
	"context"
	"fmt"
	"time"

	"github.com/replagent/replagent/internal/sqlite/sys"
	"github.com/replagent/replagent/internal/sqlite/wal"
)

const (
	// checkpointWait is how long one step waits for a checkpoint to end.
	checkpointWait = 10 * time.Millisecond
	// After this many checkpoints that could have let the WAL start again but
	// for the guard, the guard is dropped for at most slipTime.
	missedHandoffs = 3
	slipTime       = 2 * time.Millisecond
	// softCap is how much of the WAL may wait for the application's checkpoint
	// before the agent runs one.
	softCap = 16 << 20
	// tidyAfter is how long the database must be quiet before its WAL is emptied.
	tidyAfter = 10 * time.Millisecond
)

// handoff is how the present log has fared in being let go.
type handoff struct {
	salts uint64
	// frame and backfilled are those of the step before.
	frame, backfilled uint32
	missed            int
	// checkpointed is where the log ended at the agent's last checkpoint.
	checkpointed uint32
	// waiting is set while a checkpoint of all that was read is running.
	waiting bool
}

// makeWay lets the WAL start again once it is all read and checkpointed.
func (f *follower) makeWay(ctx context.Context, index wal.Index) error {
	h := &f.handoff
	if h.salts != index.Salts {
		*h = handoff{salts: index.Salts}
	}
	if index.Backfilled > h.backfilled && index.Backfilled >= h.frame {
		h.missed++
	}
	h.frame, h.backfilled, h.waiting = index.Frame, index.Backfilled, false

	switch backlog := index.Frame - min(index.Frame, max(index.Attempted, h.checkpointed)); {
	case f.gate.Parked():
		h.missed = 0
		return nil
	case h.missed >= missedHandoffs && f.pace.busy(time.Now()):
		h.missed = 0
		return f.slip(ctx)
	case index.Attempted == index.Frame:
		return f.park()
	case int64(backlog)*int64(f.db.Size) > softCap:
		h.checkpointed = index.Frame
		if err := f.ship(); err != nil {
			return err
		}
		if err := f.checkpoint(ctx); err != nil {
			return err
		}
		return f.park()
	}
	return nil
}

// checkpoint looks at the file once more first. However long ago the step
// began, the frames must not go into another database that was copied over it,
// and afterwards the checkpoint would be taken for the cause of that change.
func (f *follower) checkpoint(ctx context.Context) error {
	if _, err := f.index(ctx); err != nil {
		return err
	}
	return f.db.Checkpoint()
}

// park waits a little for a running checkpoint, and trades the guard for slot 0.
func (f *follower) park() error {
	for deadline := time.Now().Add(checkpointWait); ; sys.Nap(shortestNap) {
		decided, err := f.gate.Park(f.read)
		if decided || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			f.handoff.waiting = true
			return nil
		}
	}
}

// slip drops the guard until the WAL starts again, for a writer so quick that
// it always commits between its checkpoint and the handoff. What it committed
// meanwhile is still in the file, past the new log's end. If the commits found
// there and in the new log are as many as the index counts, none was missed;
// otherwise the error leads to a rehash.
func (f *follower) slip(ctx context.Context) (err error) {
	f.unbroken = false
	f.db.Forget()
	defer func() { f.unbroken = err == nil }()
	if err := f.gate.Release(); err != nil {
		return err
	}
	for deadline := time.Now().Add(slipTime); time.Now().Before(deadline); sys.Nap(shortestNap) {
		if index, err := wal.ReadIndex(f.db.SHM); err == nil && index.Salts != f.read.Salts {
			break
		}
	}
	index, err := f.guard(ctx)
	if err != nil || index.Salts == f.read.Salts {
		return err
	}
	return f.bridge(ctx, index.Head)
}

// bridge reads up to head, in a log that started again while no lock was held.
func (f *follower) bridge(ctx context.Context, head wal.Head) error {
	remains, err := f.log.Remains(f.read, groupBytes)
	if err != nil {
		return err
	}
	run, err := f.log.Scan(f.read, head, f.work.Advance)
	if err != nil {
		return err
	}
	if !wal.Bridges(f.read, remains.Run, run, head) {
		return fmt.Errorf("%w: it started again before the agent had read it", wal.ErrBroken)
	}
	for i, n := range remains.Pages {
		copy(f.group.slot(n), remains.Page(i))
		if err := f.took(n, remains.Page(i), remains.Length); err != nil {
			return err
		}
	}
	return f.collect(ctx, run, head)
}

// tidy checkpoints and empties the WAL once no other process has the database
// open, as the application's last close would have but for the agent. People
// who then copy or replace the file expect it to be whole on its own.
func (f *follower) tidy(ctx context.Context, index wal.Index, now time.Time) error {
	if index.Pages == 0 || f.pace.quietFor(now) < tidyAfter {
		return nil
	}
	if alone, err := f.db.Alone(); !alone {
		return err
	}
	if !f.gate.Parked() {
		if err := f.checkpoint(ctx); err != nil {
			return err
		}
		if _, err := f.gate.Park(f.read); err != nil || !f.gate.Parked() {
			return err
		}
	}
	_, err := f.index(ctx)
	if err == nil {
		f.read, err = f.gate.Empty(f.db.WAL, f.read)
	}
	if err == nil {
		_, err = f.index(ctx)
	}
	return err
}
