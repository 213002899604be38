package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/sys"
	"github.com/replagent/replagent/watchdog"
)

// Begin implements copy.Target. The database stays as it is until Finish.
func (t *Target) Begin(ctx context.Context, plan copy.Plan, why copy.Reason, work *watchdog.Work) error {
	l, err := parseLayout(plan)
	if err != nil {
		return err
	}
	next := &copyRecord{Cursor: copy.NewCursor(plan), Why: why}
	if earlier := t.record.Copy; earlier != nil {
		// A new plan changes nothing about what the database in the way is worth.
		next.Known = earlier.Known
		if why == copy.ReasonEmpty || why == copy.ReasonRepair {
			next.Why = earlier.Why
		}
	} else if why == copy.ReasonBehind && t.replica != nil {
		next.Known = t.replica.table.State()
	} else if why == copy.ReasonRepair && t.astray {
		next.Why = copy.ReasonDiverged
	}
	if err := errors.Join(t.closeReplica(nil), t.closeStaging()); err != nil {
		return err
	}
	if t.record.Copy == nil && next.Why == copy.ReasonDiverged {
		if err := t.noteDivergence(ctx, work); err != nil {
			return err
		}
	}
	if t.record.Copy == nil {
		if err := t.seedStaging(ctx, l, work); err != nil {
			return fmt.Errorf("prepare the staging file: %w", err)
		}
	}
	s, err := t.openStaging(ctx, l, work)
	if err != nil {
		return err
	}
	if err := s.room(l.Start.Size.Bytes(l.Start.Pages - min(l.Start.Pages, s.table.Pages()))); err != nil {
		return err
	}
	if err := disk.SyncDir(filepath.Dir(s.file.Name())); err != nil {
		return err
	}
	return t.update(func(r *record) { r.Copy = next })
}

// seedStaging starts the staging file as a clone of the database, if there is
// one, so that only what differs has to cross the link.
func (t *Target) seedStaging(ctx context.Context, l layout, work *watchdog.Work) error {
	path := stagingPath(t.opts.Path)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	facts, err := t.keeper.inspect(ctx)
	if !unreadable(err) && facts.Header.Size != l.Start.Size {
		return nil // it has nothing of use, and Finish deals with it
	}
	file, err := openPrivate(path, os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	if _, err = cloneDatabase(ctx, t.keeper, file, work); unreadable(err) {
		err = cloneDamaged(ctx, t.opts.Path, l.Start, file, work)
	}
	return errors.Join(err, file.Close())
}

func (t *Target) openStaging(ctx context.Context, l layout, work *watchdog.Work) (s *staging, err error) {
	if t.staging == nil {
		if t.staging, err = openStaging(ctx, t.opts.Path, l, work); err != nil {
			return nil, fmt.Errorf("open the staging file: %w", err)
		}
	}
	return t.staging, nil
}

// resumeCopy returns the staging file and the cursor of the copy under way.
func (t *Target) resumeCopy(ctx context.Context, work *watchdog.Work) (*staging, copy.Cursor, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.record.Copy == nil {
		return nil, copy.Cursor{}, errors.New("no copy is under way")
	}
	cursor := t.record.Copy.Cursor
	l, err := parseLayout(cursor.Plan)
	if err != nil {
		return nil, cursor, err
	}
	s, err := t.openStaging(ctx, l, work)
	return s, cursor, err
}

// Basis implements copy.Target.
func (t *Target) Basis(ctx context.Context, work *watchdog.Work) ([]byte, error) {
	s, cursor, err := t.resumeCopy(ctx, work)
	if err != nil {
		return nil, err
	}
	next := make([]page.Number, len(cursor.Parts))
	for part, progress := range cursor.Parts {
		if next[part], err = s.layout.next(part, progress); err != nil {
			return nil, err
		}
	}
	ahead := func(n page.Number) bool { return n <= s.layout.Start.Pages && n >= next[(n-1)/s.layout.PartPages] }
	s.mu.Lock()
	defer s.mu.Unlock()
	return page.EncodeBasis(s.table, copy.MaxBasis, func(first, count page.Number) bool {
		return ahead(first) || ahead(first+count-1)
	}), nil
}

// OpenPart implements copy.Target.
func (t *Target) OpenPart(ctx context.Context, part int, work *watchdog.Work) (copy.PartWriter, error) {
	s, cursor, err := t.resumeCopy(ctx, work)
	if err != nil {
		return nil, err
	}
	if part < 0 || part >= len(cursor.Parts) {
		return nil, fmt.Errorf("the copy has no part %d", part)
	}
	return &partWriter{target: t, staging: s, part: part}, nil
}

type partWriter struct {
	target  *Target
	staging *staging
	part    int
	// dirty spans what was written since writeback last started.
	dirty sys.Range
}

func (w *partWriter) Write(chunk copy.Chunk) error {
	if len(chunk.Data) == 0 {
		return nil
	}
	if w.dirty.Length == 0 {
		if err := w.staging.room(sys.WritebackBytes); err != nil {
			return err
		}
	}
	low, high := w.staging.layout.bounds(w.part)
	written, err := w.staging.write(chunk.Data, low, high)
	if err != nil {
		return err
	}
	if w.dirty.Length == 0 {
		w.dirty.Start = written.Start
	}
	if w.dirty.Length = written.Start + written.Length - w.dirty.Start; w.dirty.Length >= sys.WritebackBytes {
		sys.StartWriteback(w.staging.file, w.dirty)
		w.dirty = sys.Range{}
	}
	return nil
}

func (w *partWriter) Commit(reached copy.Progress) error {
	if _, err := w.staging.layout.next(w.part, reached); err != nil {
		return err
	}
	if err := sys.SyncData(w.staging.file); err != nil {
		return err
	}
	return w.target.update(func(r *record) { r.Copy.Cursor.Parts[w.part] = reached })
}

// Close keeps what is not committed: its hashes spare the link next time.
func (w *partWriter) Close() error { return nil }
