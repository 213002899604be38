package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/watchdog"
)

const restoredReason = "the primary seems to have been restored from a backup, and may lack some of this data"

// beginUndo keeps a way back to the replica as it is now.
func (t *Target) beginUndo(reason string) error {
	if err := t.undo.Begin(t.replica.table.State(), reason, time.Now()); err != nil {
		return fmt.Errorf("begin an undo file: %w", err)
	}
	if err := t.undo.Remember(t.replica.table); err != nil {
		return fmt.Errorf("store the hashes of an undo file: %w", err)
	}
	t.listAside()
	files := t.undo.Files()
	t.opts.Logger.Info("saving the pages that are about to be overwritten", "reason", reason, "path", files[len(files)-1].Path)
	return nil
}

// keepWayBack comes before the replica, whose write lock is held, takes on a state that no
// commit led it to. If that looks like a backup, the replica may be the only copy of the
// newer data, and an undo file, which expires, is not enough.
func (t *Target) keepWayBack(ctx context.Context, reason string, next page.State, work *watchdog.Work) error {
	if err := t.beginUndo(reason); err != nil {
		return err
	}
	now := t.replica.table.State()
	if t.record.Kept.State == now && t.record.Kept.Position == t.at.Position {
		return nil // an attempt that failed has kept it
	}
	if back, err := t.goesBack(ctx, now, next, work); err != nil || !back {
		return err
	}
	err := t.copyAside(ctx, restoredReason, work)
	if errors.Is(err, disk.ErrFull) {
		t.opts.Logger.Error("the primary seems to have been restored from a backup, and only an undo file keeps the newer data: "+
			"restore it before it expires", "error", err)
		return nil
	} else if err != nil {
		return err
	}
	return t.update(func(r *record) { r.Kept = point{Position: t.at.Position, State: now} })
}

// goesBack reports whether a state is shorter than the replica, or one that it has had before.
func (t *Target) goesBack(ctx context.Context, now, next page.State, work *watchdog.Work) (bool, error) {
	if next.Pages > now.Pages {
		return false, nil
	}
	if next.Pages < now.Pages {
		first, err := t.replica.readPage(1)
		if err != nil {
			return false, err
		}
		// With auto-vacuum, any commit can shorten the file.
		if header, err := page.ParseHeader(first); err != nil || !header.FullVacuum {
			return true, nil //nolint:nilerr // what cannot be told is kept
		}
	}
	known := next == t.record.Copied
	err := walk(ctx, t.history, t.history.Start(), t.at.Position, work, func(earlier transaction, _ io.Reader) error {
		known = known || earlier.mark.State == next
		return nil
	})
	if outOfReach(err) {
		err = nil
	}
	return known, err
}
