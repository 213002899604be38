package live

import (
	"github.com/replagent/replagent/internal/sqlite/sys"
	"github.com/replagent/replagent/internal/sqlite/wal"
)

// Fence takes the writer's lock until Unfence or Close, for every connection
// but the DB's own. It reports false while a write transaction is open. Fence
// and Unfence may be called while another goroutine uses the DB.
func (db *DB) Fence() (bool, error) {
	latch := &at[shared](db.shared).latch
	if latch.Load() != latchDown {
		return true, nil
	}
	ok, err := sys.TryLock(db.SHM, sys.Exclusive, sys.Range{Start: wal.WriterByte, Length: 1})
	if ok {
		latch.Store(latchUp)
	}
	return ok, err
}

// Unfence reports false while the DB's own connection is writing.
func (db *DB) Unfence() (bool, error) {
	latch := &at[shared](db.shared).latch
	if !latch.CompareAndSwap(latchUp, latchDown) && latch.Load() != latchDown {
		return false, nil
	}
	return sys.TryLock(db.SHM, sys.Unlocked, sys.Range{Start: wal.WriterByte, Length: 1})
}
