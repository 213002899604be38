package sqlite

import (
	"context"
	"errors"
	"sync"

	"github.com/replagent/replagent/internal/sqlite/gate"
	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/wal"
	"github.com/replagent/replagent/replication/verify"
	"github.com/replagent/replagent/watchdog"
)

var _ verify.Freezer = (*Target)(nil)

// Freeze implements verify.Freezer. It goes around SQLite, so it works on a
// file that SQLite calls malformed. Apply goes on while the pages are read, and
// only checkpoints wait.
func (t *Target) Freeze(ctx context.Context, work *watchdog.Work) (verify.View, error) {
	r := t.replica
	if r == nil {
		return nil, errors.New("there is no replica to compare")
	}
	index, err := r.pins.take(ctx, r.db, work)
	if err != nil {
		return nil, err
	}
	image, err := r.db.RawImage(index.Head, t.at.State.Pages, work)
	if err != nil {
		return nil, errors.Join(err, r.pins.release())
	}
	return &comparison{at: t.at, hash: image.Hash, release: r.pins.release}, nil
}

// pins keeps a replica's file and WAL in place for any number of comparisons.
// The zero value is ready.
type pins struct {
	mu     sync.Mutex
	gate   *gate.Gate
	count  int
	closed bool
}

// take returns the index of the commit that now stays readable.
func (p *pins) take(ctx context.Context, db *live.DB, work *watchdog.Work) (wal.Index, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.count == 0 {
		p.gate = gate.New(db.SHM)
		if err := freeze(ctx, db, p.gate, work); err != nil {
			return wal.Index{}, errors.Join(err, p.gate.Release())
		}
	}
	index, err := db.Index(ctx)
	if err == nil {
		p.count++
	} else if p.count == 0 {
		err = errors.Join(err, p.gate.Release())
	}
	return index, err
}

// release returns an error if the pin did not hold until now.
func (p *pins) release() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return errors.New("the replica was closed during the comparison")
	}
	if p.count--; p.count > 0 {
		return nil
	}
	return p.gate.Release()
}

// close ends every pin, before the database is closed.
func (p *pins) close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed = true; p.count == 0 {
		return nil
	}
	return p.gate.Release()
}
