package sqlite

import (
	"context"
	"errors"
	"io/fs"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/wal"
	"github.com/replagent/replagent/watchdog"
)

// keeper lends the one open database to the side that is at work, and keeps it
// open in between when a fence or the page hashes must outlast that side.
type keeper struct {
	opts Options
	// fenced is set from Fence to Unfence, even while there is no database.
	fenced atomic.Bool
	// divergences counts the resyncs of a changed replica in this run of the agent.
	divergences atomic.Int64

	// turn guards the rest. It is held while the database is opened, which may wait.
	turn     *semaphore.Weighted
	db       *live.DB
	lent     bool
	handover *handover
}

// handover is the page hashes that one side leaves to the next.
type handover struct {
	at    point
	table *page.Table
	// head is where the WAL ended. While it still does, the hashes are the file's.
	head wal.Head
}

func newKeeper(opts Options) *keeper { return &keeper{opts: opts, turn: semaphore.NewWeighted(1)} }

func (k *keeper) locked(ctx context.Context, do func() error) error {
	if k.turn.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer k.turn.Release(1)
	return do()
}

// inspect is live.Inspect, for a side that has not borrowed the database.
func (k *keeper) inspect(ctx context.Context) (facts live.Facts, err error) {
	err = k.locked(ctx, func() (err error) {
		if err := k.dropIfDisturbed(ctx); err != nil {
			return err
		}
		if k.db == nil {
			facts, err = live.Inspect(k.opts.Path)
		} else if facts, err = k.db.Inspect(); err != nil {
			err = errors.Join(err, k.drop((*live.DB).Abandon))
		}
		return err
	})
	return facts, err
}

// borrow opens the database, with pages of the given size if it is empty, and
// returns it behind the fence if there is one. The hashes may be nil.
func (k *keeper) borrow(ctx context.Context, size page.Size, work *watchdog.Work) (db *live.DB, left *handover, err error) {
	err = k.locked(ctx, func() error {
		if err := k.dropIfDisturbed(ctx); err != nil {
			return err
		}
		// The next side gets a connection with nothing cached.
		if k.db != nil {
			if err := k.db.Reconnect(func(_, _ *live.Conn) error { return nil }); err != nil {
				return errors.Join(err, k.drop((*live.DB).Abandon))
			}
		} else if err := k.open(ctx, size, work); err != nil {
			return err
		}
		db, left, k.lent, k.handover = k.db, k.handover, true, nil
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	if err := k.raise(ctx, work); err != nil {
		return nil, nil, errors.Join(err, k.giveBack(err, left))
	}
	return db, left, nil
}

func (k *keeper) open(ctx context.Context, size page.Size, work *watchdog.Work) (err error) {
	k.db, err = live.Open(ctx, live.Options{Path: k.opts.Path, Size: size, Logger: k.opts.Logger}, work)
	return err
}

// giveBack ends a loan, after the given error or none. The borrower holds no
// lock and no transaction.
func (k *keeper) giveBack(cause error, left *handover) error {
	return k.locked(context.Background(), func() error {
		k.lent, k.handover = false, left
		cause = errors.Join(cause, k.db.Disturbance())
		if disturbed(cause) || unreadable(cause) || left == nil && !k.fenced.Load() {
			return k.dropAfter(cause)
		}
		return nil
	})
}

// discard ends a loan by closing the database in the given way.
func (k *keeper) discard(how func(*live.DB) error) error {
	return k.locked(context.Background(), func() error { return k.drop(how) })
}

func disturbed(err error) bool {
	return errors.Is(err, live.ErrReplaced) || errors.Is(err, live.ErrOverwritten)
}

// dropIfDisturbed closes a database that changed while nobody had borrowed it.
func (k *keeper) dropIfDisturbed(ctx context.Context) error {
	if k.db == nil || k.lent {
		return nil
	}
	index, err := k.db.Index(ctx)
	if err != nil {
		return err
	}
	if k.handover == nil || k.handover.head != index.Head {
		k.db.Forget() // any number of checkpoints may have gone by
	}
	if cause := k.db.Disturbance(); cause != nil {
		return k.dropAfter(cause)
	}
	return nil
}

// dropAfter closes the database in the way that suits what happened to it.
func (k *keeper) dropAfter(cause error) error {
	switch {
	case errors.Is(cause, live.ErrReplaced):
		return k.drop(func(db *live.DB) error { return db.Retire(k.opts.Logger) })
	case errors.Is(cause, live.ErrOverwritten), errors.Is(cause, page.ErrNotDatabase):
		return k.drop((*live.DB).Abandon)
	}
	return k.drop((*live.DB).Close)
}

func (k *keeper) drop(how func(*live.DB) error) error {
	db := k.db
	k.db, k.lent, k.handover = nil, false, nil
	if db == nil {
		return nil
	}
	return how(db)
}

// close closes the database, which no side has.
func (k *keeper) close() error {
	ctx := context.Background()
	return k.locked(ctx, func() error { return errors.Join(k.dropIfDisturbed(ctx), k.drop((*live.DB).Close)) })
}

// fence keeps the application from writing. A file that is absent, or that the
// agent has no business opening, is fenced once a side opens it.
func (k *keeper) fence(ctx context.Context, ours bool, work *watchdog.Work) error {
	k.fenced.Store(true)
	err := k.locked(ctx, func() error {
		if err := k.dropIfDisturbed(ctx); err != nil || k.db != nil {
			return err
		}
		facts, err := live.Inspect(k.opts.Path)
		if err == nil && (ours || facts.Header.WAL) {
			err = k.open(ctx, 0, work)
		}
		if errors.Is(err, fs.ErrNotExist) || unreadable(err) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return k.raise(ctx, work)
}

// raise puts the fence on the open database, if one is wanted.
func (k *keeper) raise(ctx context.Context, work *watchdog.Work) error {
	try := func() (bool, error) { return k.moveFence(ctx, true) }
	if done, err := try(); done || err != nil {
		return err
	}
	defer work.Wait("an open write transaction on " + k.opts.Path)()
	return insist(ctx, try)
}

func (k *keeper) unfence(ctx context.Context) error {
	k.fenced.Store(false)
	return insist(ctx, func() (bool, error) { return k.moveFence(ctx, false) })
}

// moveFence has nothing to do if the other way has been asked for since.
func (k *keeper) moveFence(ctx context.Context, up bool) (done bool, err error) {
	err = k.locked(ctx, func() (err error) {
		switch {
		case k.db == nil || k.fenced.Load() != up:
			done = true
		case up:
			done, err = k.db.Fence()
		default:
			done, err = k.db.Unfence()
		}
		return err
	})
	return done, err
}
