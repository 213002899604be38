package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/watchdog"
)

// divergenceLimit bounds the whole copies that stray writes leave in one run.
const divergenceLimit = 3

// noteDivergence fences a replica that keeps being written to.
func (t *Target) noteDivergence(ctx context.Context, work *watchdog.Work) error {
	count := t.keeper.divergences.Add(1)
	if count < divergenceLimit || t.keeper.fenced.Load() {
		return nil
	}
	t.opts.Logger.Warn("fencing the replica, since it keeps being written to and each time a whole copy is set aside: "+
		"writes to it now fail with SQLITE_BUSY, so have its readers open it read-only", "path", t.opts.Path, "divergences", count)
	return t.keeper.fence(ctx, false, work)
}

// asideReason says why the database in a copy's way may be replaced.
func (t *Target) asideReason() (string, error) {
	switch t.record.Copy.Why {
	case copy.ReasonOverwrite:
		return "it was not this cluster's database, and --overwrite was given", nil
	case copy.ReasonEmpty:
		if t.record.Floor.Position.IsZero() {
			// Without the cursor, the next start finds a foreign database, which --overwrite can replace.
			return "", errors.Join(fmt.Errorf("%w: another process put data in %s during the copy: move it away, or start with --overwrite",
				replication.ErrFatal, t.opts.Path), t.update(func(r *record) { r.Copy = nil }))
		}
	case copy.ReasonBehind, copy.ReasonDiverged, copy.ReasonRepair:
	}
	return "it held data that the primary may not have", nil
}

// copyAside keeps the replica, whose write lock is held, as a database of its own.
func (t *Target) copyAside(ctx context.Context, reason string, work *watchdog.Work) error {
	db := t.replica.db
	info, err := db.File.Stat()
	if err != nil {
		return err
	}
	image, err := lockedImage(ctx, db, work)
	if err != nil {
		return err
	}
	if err := removeUnfinished(db.File.Name() + live.AsideInfix); err != nil {
		return err
	}
	path := live.AsideName(db.File.Name(), time.Now())
	err = writeNewFile(path, func(file *os.File) error {
		return errors.Join(image.CopyTo(ctx, file, work), live.Conform(file, info))
	})
	if err != nil {
		return fmt.Errorf("set the database aside: %w", err)
	}
	return t.noteAside(path, reason)
}

// moveAside renames a file that SQLite can't read, and the files beside it.
func (t *Target) moveAside() error {
	reason, err := t.asideReason()
	if err != nil {
		return err
	}
	from := live.RealPath(t.opts.Path)
	to := live.AsideName(from, time.Now())
	for _, suffix := range []string{live.WALSuffix, live.JournalSuffix, ""} {
		if err := os.Rename(from+suffix, to+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("set the file aside: %w", err)
		}
	}
	return t.noteAside(to, reason)
}

func (t *Target) noteAside(path, reason string) error {
	t.opts.Logger.Warn("set the old database aside", "path", path, "reason", reason)
	defer t.listAside()
	return t.update(func(r *record) {
		r.Aside = append(slices.DeleteFunc(r.Aside, isGone), replication.SetAside{Path: path, Reason: reason, Time: time.Now().UTC()})
	})
}
