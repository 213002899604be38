package sqlite

import (
	"context"
	"errors"
	"fmt"

	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/wal"
)

// mend goes on after the WAL has cast doubt on the hashes. What was read before is sound, and is shipped first.
func (f *follower) mend(ctx context.Context, cause error) error {
	f.opts.Logger.Warn("comparing the database with its page hashes", "cause", cause)
	if err := f.ship(); err != nil {
		return err
	}
	return f.rehash(ctx, nil)
}

// rehash finds what changed while nobody followed the WAL, and commits it as
// one transaction. Checkpoints are held off meanwhile, so the file and the log
// make one exact state; commits go on. Hashes that were left at this very
// commit need no rehash.
func (f *follower) rehash(ctx context.Context, left *handover) error {
	f.unbroken = false
	if err := freeze(ctx, f.db, f.gate, f.work); err != nil {
		return err
	}
	index, err := f.index(ctx)
	if err != nil {
		return err
	}
	image, err := f.db.Image(index.Head, f.work)
	if errors.Is(err, wal.ErrBroken) && f.view != nil && !f.log.Holds(index.Head) {
		// Another log was put in its place, and only opening the files afresh
		// makes SQLite index it. Doing so for a log that is merely damaged would
		// drop the commits after the damage, which a checkpoint still saves.
		return fmt.Errorf("%s %w", f.db.WAL.Name(), live.ErrOverwritten)
	} else if err != nil {
		return err
	}
	f.read, f.pages, f.cookie = index.Head, image.Pages, image.Header.Cookie
	switch table := f.ledger.table; {
	case left != nil && left.head == index.Head:
		f.see(table, image)
	case table != nil && table.Size() == image.Size:
		f.see(table, image)
		err = f.emitDifference(ctx, image)
	default:
		err = f.hashAfresh(ctx, image)
	}
	if err != nil {
		return err
	}
	f.unbroken = true
	_, err = f.guard(ctx)
	return err
}

// see shows copies a table, and where the pages of image are.
func (f *follower) see(table *page.Table, image *live.Image) {
	if f.view == nil || f.view.table != table {
		f.view = &view{file: f.db.File, log: f.log, table: table}
	}
	f.view.setFrames(image.Frames)
}

func (f *follower) hashAfresh(ctx context.Context, image *live.Image) error {
	table, err := image.Hash(ctx, f.work)
	if err := f.undisturbed(ctx, err); err != nil {
		return err
	}
	if err := f.syncWAL(); err != nil {
		return err
	}
	f.see(table, image)
	return f.ledger.adopt(table, f.mark(table, false))
}

func (f *follower) emitDifference(ctx context.Context, image *live.Image) error {
	table, last := f.ledger.table, f.ledger.last
	damaged, err := loadDamage(f.opts)
	if err != nil {
		return err
	}

	// If every difference is a later frame of the log that was last read, the
	// database has only gone forward.
	forward := func(n page.Number) bool { return last.Salts == f.read.Salts && image.Frames.Get(n) > last.Frame }
	before, differing := table.Pages(), 0
	gap := before != image.Pages && !forward(1)
	err = image.Each(ctx, f.work, func(n page.Number, data []byte) error {
		hash := table.Hash(n, data)
		if n <= before && (hash == table.Get(n) || damaged[n] == blemish{Committed: table.Get(n), Found: hash}) {
			return nil
		}
		differing++
		gap = gap || !forward(n)
		return f.emit(n, hash, data)
	})
	if err := f.undisturbed(ctx, err); err != nil || differing == 0 && before == image.Pages {
		return err
	}
	f.opts.Logger.Info("the database changed while it was not followed: sending the difference", "pages", differing)
	f.schema = true
	return f.commit(gap)
}

// undisturbed returns the outcome of reading the database file, unless the
// file was changed meanwhile.
func (f *follower) undisturbed(ctx context.Context, outcome error) error {
	if _, err := f.index(ctx); err != nil {
		return err
	}
	return outcome
}

// logIsStale reports, after capture has failed, whether the database file was
// overwritten and the WAL belongs to what was there before. A file that was
// merely touched still has every page that the log lacks, and an application
// that has it open still needs the log, so neither counts.
func (f *follower) logIsStale(ctx context.Context, cause error) bool {
	overwritten := errors.Is(cause, live.ErrOverwritten)
	if errors.Is(cause, live.ErrReplaced) || !overwritten && !errors.Is(cause, page.ErrNotDatabase) {
		return false
	}
	index, err := wal.ReadIndex(f.db.SHM)
	if err != nil || index.Frame == 0 || !f.log.Holds(index.Head) {
		return false
	}
	if alone, _ := f.db.Alone(); !alone {
		return false
	}
	if overwritten && f.db.Rewritten() || f.db.LogIsForLongerFile(index.Head, f.work) {
		return true
	}
	// Only hashes that have every commit of earlier logs can judge the file.
	if !overwritten || !f.unbroken || f.ship() != nil {
		return false
	}
	image, err := f.db.Image(index.Head, f.work)
	if err != nil {
		return errors.Is(err, page.ErrNotDatabase)
	}
	err = image.Each(ctx, f.work, func(n page.Number, data []byte) error {
		if image.Frames.Get(n) == 0 && f.view.table.Hash(n, data) != f.view.table.Get(n) {
			return errMismatch
		}
		return nil
	})
	return errors.Is(err, errMismatch) || errors.Is(err, page.ErrNotDatabase)
}
