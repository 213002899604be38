package sqlite

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/undo"
	"github.com/replagent/replagent/watchdog"
)

// mendUndo comes before a resync. Undo files lead back from the pages of the
// replica that they don't hold, and another process may have changed those, so
// it takes them from the primary's copy. Held is nil if no replica can be read.
func (t *Target) mendUndo(ctx context.Context, held *page.Table, s *staging, work *watchdog.Work) error {
	if err := t.undo.Expire(time.Now()); err != nil {
		return err
	}
	files := t.undo.Files()
	if len(files) == 0 {
		return nil
	}
	last := files[len(files)-1]
	size := last.State.Size
	if s.table.Size() != size && (held == nil || held.Size() != size) {
		return nil // they lead back from the copy that was set aside when the page size changed
	}
	want, err := undo.Hashes(last.Path)
	if err != nil {
		t.opts.Logger.Warn("cannot check an undo file against the replica", "error", err)
		return t.undo.DoubtAll()
	}
	has := func(table *page.Table, n page.Number) bool {
		return table != nil && table.Size() == size && n <= table.Pages() && table.Get(n) == want.Get(n)
	}
	image, data, lost := s.image(), make([]byte, size), map[page.Number]bool{}
	for i := range want.Pages() {
		switch n := i + 1; {
		case !t.undo.Wants(size, n), has(held, n):
		case !has(s.table, n):
			lost[n] = true
		case held != nil: // or else the copy becomes the replica as it is
			if err := errors.Join(context.Cause(ctx), image.Read(n, data)); err != nil {
				return err
			}
			if err := t.undo.Save(n, data); err != nil {
				return err
			}
			work.Advance(1)
		}
	}
	return errors.Join(t.undo.Sync(), t.undo.Lose(lost))
}

// sealUndo comes before a promotion, after which nothing saves pre-images. It
// gives the newest undo file every page, so that none depends on the database.
func sealUndo(ctx context.Context, k *keeper, work *watchdog.Work) (err error) {
	dir := filepath.Join(k.opts.Dir, undoDir)
	chain, err := undo.Open(dir, k.opts.Logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, chain.Close()) }()
	if err := chain.Expire(time.Now()); err != nil || len(chain.Files()) == 0 {
		return err
	}
	if err = fillUndo(ctx, k, chain, work); err == nil {
		k.opts.Logger.Info("the undo files stay restorable, and status does not list them on a primary", "path", dir)
	} else if ctx.Err() == nil {
		err = errors.Join(err, chain.DoubtAll())
	}
	return err
}

func fillUndo(ctx context.Context, k *keeper, chain *undo.Chain, work *watchdog.Work) error {
	files := chain.Files()
	last := files[len(files)-1]
	size, missing := last.State.Size, page.Number(0)
	for i := range last.State.Pages {
		if chain.Wants(size, i+1) {
			missing++
		}
	}
	if missing == 0 {
		return nil
	}
	want, err := undo.Hashes(last.Path)
	if err := errors.Join(err, disk.Room(filepath.Dir(last.Path), size.Bytes(missing))); err != nil {
		return err
	}
	lost := map[page.Number]bool{}
	err = withImage(ctx, k, work, func(image *live.Image) error {
		for n := image.Pages; n < want.Pages() && image.Size == size; n++ {
			if chain.Wants(size, n+1) {
				lost[n+1] = true
			}
		}
		return image.Each(ctx, work, func(n page.Number, data []byte) error {
			if !chain.Wants(image.Size, n) {
				return nil
			}
			if want.Hash(n, data) != want.Get(n) {
				lost[n] = true
			}
			return chain.Save(n, data)
		})
	})
	if err != nil {
		return err
	}
	return errors.Join(chain.Sync(), chain.Lose(lost))
}
