package gate

import (
	"errors"
	"os"

	"github.com/replagent/replagent/internal/sqlite/sys"
	"github.com/replagent/replagent/internal/sqlite/wal"
)

// The lock bytes of a -shm file.
const (
	checkpointByte = 121
	slotZeroByte   = 123

	firstGuard = 2
	noGuard    = 0
)

func slots(first, count int) sys.Range {
	return sys.Range{Start: slotZeroByte + int64(first), Length: int64(count)}
}

// Gate holds the locks. It is not safe for concurrent use.
type Gate struct {
	shm   *os.File
	guard int
	zero  bool
}

// New returns a gate that holds nothing yet.
func New(shm *os.File) *Gate { return &Gate{shm: shm} }

// Parked reports whether the gate holds slot 0 alone.
func (g *Gate) Parked() bool { return g.zero && g.guard == noGuard }

// Guard takes a guard and then lets go of slot 0. If it has one, it moves to a
// slot with a higher mark, as a stale mark would block checkpoints for good. It
// reports false if every slot is locked exclusively, which lasts an instant.
func (g *Gate) Guard(index wal.Index) (bool, error) {
	best := g.guard
	for slot := wal.ReadSlots - 1; slot >= firstGuard; slot-- {
		if best == noGuard || index.Marks[slot] > index.Marks[best] {
			best = slot
		}
	}
	if best != g.guard {
		if ok, err := sys.TryLock(g.shm, sys.Shared, slots(best, 1)); !ok {
			return g.guard != noGuard, err
		}
		if err := g.dropGuard(); err != nil {
			return false, err
		}
		g.guard = best
	}
	return true, g.dropZero()
}

// Freeze takes slot 0 beside the guard, so that the database file stands still
// until the next call of Guard. It reports false while a checkpoint runs.
func (g *Gate) Freeze() (ok bool, err error) {
	g.zero, err = sys.TryLock(g.shm, sys.Shared, slots(0, 1))
	return g.zero, err
}

// Park trades the guard for slot 0 if the log still ends at read and all of it
// is checkpointed, so that the application's next commit starts it again. It
// reports false while a checkpoint runs; otherwise Parked tells the outcome.
func (g *Gate) Park(read wal.Head) (bool, error) {
	if ok, err := g.Freeze(); !ok {
		return false, err
	}
	// Only a header read under slot 0 counts: before that, a commit and its
	// checkpoint could both have slipped in.
	if settled, err := g.settledAt(read); !settled {
		return true, errors.Join(err, g.dropZero())
	}
	return true, g.dropGuard()
}

// Release lets go of everything. What the log held may be lost from then on.
func (g *Gate) Release() error { return errors.Join(g.dropGuard(), g.dropZero()) }

// Writing reports whether a write transaction is open. A fence that is held
// through the gate's own descriptor is not one.
func (g *Gate) Writing() (bool, error) {
	return sys.Locked(g.shm, sys.Range{Start: wal.WriterByte, Length: 1})
}

// settledAt reports whether the log ends at head and is all checkpointed.
func (g *Gate) settledAt(head wal.Head) (bool, error) {
	index, err := wal.ReadIndex(g.shm)
	if errors.Is(err, wal.ErrTorn) {
		return false, nil
	}
	return err == nil && index.Head == head && index.Backfilled == head.Frame, err
}

func (g *Gate) dropGuard() error {
	if g.guard == noGuard {
		return nil
	}
	slot := g.guard
	g.guard = noGuard
	return g.unlock(slots(slot, 1))
}

func (g *Gate) dropZero() error {
	if !g.zero {
		return nil
	}
	g.zero = false
	return g.unlock(slots(0, 1))
}

func (g *Gate) unlock(r sys.Range) error {
	_, err := sys.TryLock(g.shm, sys.Unlocked, r)
	return err
}
