package live

import (
	"errors"
	"sync/atomic"

	"modernc.org/libc"

	"github.com/replagent/replagent/internal/sqlite/sys"
	"github.com/replagent/replagent/internal/sqlite/wal"
)

// newLatch allocates the word through which connections see their fence.
func newLatch() (uintptr, error) {
	tls := libc.NewTLS()
	defer tls.Close()
	latch := libc.Xcalloc(tls, 1, 4)
	if latch == 0 {
		return 0, errors.New("out of memory")
	}
	return latch, nil
}

func freeLatch(latch uintptr) {
	tls := libc.NewTLS()
	defer tls.Close()
	libc.Xfree(tls, latch)
}

// Fence takes the writer's lock until Unfence or Close, for every connection
// but the DB's own. It reports false while a write transaction is open. Fence
// and Unfence may be called while another goroutine uses the DB.
func (db *DB) Fence() (bool, error) {
	latch := at[atomic.Uint32](db.latch)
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
	latch := at[atomic.Uint32](db.latch)
	if !latch.CompareAndSwap(latchUp, latchDown) && latch.Load() != latchDown {
		return false, nil
	}
	return sys.TryLock(db.SHM, sys.Unlocked, sys.Range{Start: wal.WriterByte, Length: 1})
}
