package gate

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"

	"github.com/replagent/replagent/internal/sqlite/sys"
	"github.com/replagent/replagent/internal/sqlite/wal"
)

// Empty truncates a log that ends at read and is all checkpointed, and returns
// its head afterwards, which is read if anyone is using it. The gate must be
// parked, and stays so.
//
// A TRUNCATE checkpoint would take the writer's lock and could fail a
// transaction with SQLITE_BUSY. Holding every read slot instead keeps
// transactions from starting, which SQLite answers by retrying on its own.
func (g *Gate) Empty(log *os.File, read wal.Head) (head wal.Head, err error) {
	checkpoint := sys.Range{Start: checkpointByte, Length: 1}
	if ok, err := sys.TryLock(g.shm, sys.Exclusive, checkpoint); !ok {
		return read, err
	}
	defer func() { err = errors.Join(err, g.unlock(checkpoint)) }()

	if ok, err := sys.TryLock(g.shm, sys.Exclusive, slots(0, wal.ReadSlots)); !ok {
		return read, err
	}
	defer func() {
		_, downgrade := sys.TryLock(g.shm, sys.Shared, slots(0, 1))
		err = errors.Join(err, downgrade, g.unlock(slots(1, wal.ReadSlots-1)))
	}()

	// A writer holds no read slot for an instant before its first frame, and
	// would never get one again if the header changed under it.
	if writing, err := g.Writing(); writing || err != nil {
		return read, err
	}
	if settled, err := g.settledAt(read); !settled {
		return read, err
	}

	// The index goes first and in one write. A kill after it leaves frames that
	// nothing refers to, and that are harmless to recover, being checkpointed.
	if _, err := g.shm.WriteAt(wal.EmptyIndex(read.Change, rand.Uint64()), 0); err != nil { //nolint:gosec // salts need only differ
		return read, fmt.Errorf("reset the WAL index: %w", err)
	}
	if err := log.Truncate(0); err != nil {
		return read, fmt.Errorf("empty the WAL: %w", err)
	}
	index, err := wal.ReadIndex(g.shm)
	return index.Head, err
}
