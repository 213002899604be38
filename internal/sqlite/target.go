package sqlite

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/undo"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
)

// Target is the engine on a standby.
type Target struct {
	opts   Options
	keeper *keeper
	undo   *undo.Chain
	// aside is what SetAside returns.
	aside atomic.Pointer[[]replication.SetAside]

	// mu guards record, which the parts of a copy commit to concurrently.
	mu     sync.Mutex
	record record

	// staging is open during a copy.
	staging *staging

	// replica is open while the database is the primary's state at a point.
	replica *replica
	at      point
	history stream.History
	decoder page.Decoder
	// appliedAt and floorAt are when the position and the floor last rose.
	appliedAt, floorAt time.Time
	// refuted is set once a transaction has led to another checksum than its own.
	refuted error
	// astray is set while Recover's last answer was Foreign or Diverged.
	astray bool
	// adrift is set while the database may not be the one that undo files lead back from.
	adrift bool
}

var _ replication.Target = (*Target)(nil)

func openTarget(ctx context.Context, k *keeper) (replication.Target, error) {
	opts := k.opts
	facts, err := k.inspect(ctx)
	if err := errors.Join(checkStandbyPath(opts.Path, facts, err), opts.makeDir()); err != nil {
		return nil, err
	}
	t := &Target{opts: opts, keeper: k}
	if t.record, err = loadRecord(opts); err != nil {
		return nil, err
	}
	if t.undo, err = undo.Open(filepath.Join(opts.Dir, undoDir), opts.Logger); err != nil {
		return nil, err
	}
	t.listAside()
	return t, nil
}

// Close records how far the replica has come, and leaves its hashes to the next side.
func (t *Target) Close() error {
	var err error
	if r := t.replica; r != nil {
		err = t.raiseFloor()
		err = errors.Join(err, r.close(nil, r.handover(t.at)))
		t.replica = nil
	}
	return errors.Join(err, t.closeStaging(), t.undo.Close())
}

// SetAside implements replication.Target.
func (t *Target) SetAside() []replication.SetAside { return slices.Clone(*t.aside.Load()) }

// listAside brings what SetAside returns up to date.
func (t *Target) listAside() {
	list := slices.DeleteFunc(slices.Clone(t.record.Aside), isGone)
	for _, file := range t.undo.Files() {
		if file.Doubtful {
			file.Reason += "; some of its pages are lost, so it needs restore --unproved"
		} else if t.adrift {
			file.Reason += "; until the replica is resynced it may need restore --unproved"
		}
		list = append(list, replication.SetAside{Path: file.Path, Reason: file.Reason, Time: file.Time, Expires: file.Expires()})
	}
	slices.SortStableFunc(list, func(a, b replication.SetAside) int { return a.Time.Compare(b.Time) })
	t.aside.Store(&list)
}

func isGone(kept replication.SetAside) bool {
	_, err := os.Lstat(kept.Path)
	return errors.Is(err, os.ErrNotExist)
}

// update changes the record, on disk and then in memory.
func (t *Target) update(change func(*record)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := t.record
	next.Aside = slices.Clone(next.Aside)
	if next.Copy != nil {
		next.Copy = &copyRecord{Cursor: next.Copy.Cursor.Clone(), Why: next.Copy.Why, Known: next.Copy.Known}
	}
	change(&next)
	if err := store(t.opts.recordPath(), next, nil); err != nil {
		return err
	}
	t.record = next
	return nil
}

// closeReplica closes the database, if it is open, after the given error or none.
func (t *Target) closeReplica(cause error) error {
	r := t.replica
	if r == nil {
		return nil
	}
	t.replica = nil
	return r.close(cause, nil)
}

func (t *Target) closeStaging() error {
	s := t.staging
	if s == nil {
		return nil
	}
	t.staging = nil
	return s.file.Close()
}
