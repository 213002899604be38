package sqlite

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/sys"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Engine is a database file in whichever role its node has.
type Engine struct {
	keeper *keeper
	// unusable is why the options are, and what every method then returns.
	unusable error
}

var (
	_ replication.Engine   = (*Engine)(nil)
	_ replication.Switcher = (*Engine)(nil)
)

// NewEngine opens nothing yet.
func NewEngine(opts Options) *Engine {
	opts, err := opts.withDefaults()
	return &Engine{keeper: newKeeper(opts), unusable: err}
}

// OpenSource implements replication.Engine. It checks the database, and Capture opens it.
func (e *Engine) OpenSource(ctx context.Context, _ stream.ClusterID) (replication.Source, error) {
	if e.unusable != nil {
		return nil, e.unusable
	}
	return openSource(ctx, e.keeper)
}

// OpenTarget implements replication.Engine. It leaves the database alone.
func (e *Engine) OpenTarget(ctx context.Context) (replication.Target, error) {
	if e.unusable != nil {
		return nil, e.unusable
	}
	return openTarget(ctx, e.keeper)
}

// Close closes the database, which ends a fence. No side may be open.
func (e *Engine) Close() error { return e.keeper.close() }

// Fence implements replication.Switcher by holding SQLite's write lock, so it
// lasts only while this process does. It waits for an open write transaction.
func (e *Engine) Fence(ctx context.Context, work *watchdog.Work) error {
	if e.unusable != nil {
		return e.unusable
	}
	_, err := os.Stat(filepath.Join(e.keeper.opts.Dir, hashesFile))
	return e.keeper.fence(ctx, err == nil, work)
}

// Unfence implements replication.Switcher.
func (e *Engine) Unfence(ctx context.Context) error { return e.keeper.unfence(ctx) }

// RequireMajority implements replication.Switcher. A sidecar cannot delay a commit.
func (*Engine) RequireMajority(context.Context, replication.Quorum) (bool, error) { return false, nil }

// Ping implements replication.Switcher.
func (e *Engine) Ping(context.Context) error {
	path := live.RealPath(e.keeper.opts.Path)
	if err := sys.Writable(path); err != nil {
		return fmt.Errorf("%s cannot be written: %w", path, err)
	}
	return disk.SyncDir(filepath.Dir(path))
}

// Promote implements replication.Switcher. The file needs nothing: generated
// keys are in its pages, and capture goes on from the hashes that the Target
// left, or else finds by checksum that the file is at the head of history.
// Only undo files, if there are any, cost a read of the database.
func (e *Engine) Promote(ctx context.Context, _ stream.ClusterID, _ stream.History, work *watchdog.Work) error {
	if e.unusable != nil {
		return e.unusable
	}
	err := sealUndo(ctx, e.keeper, work)
	if err != nil && ctx.Err() == nil {
		// A precaution must not leave the cluster without a primary.
		e.keeper.opts.Logger.Error("the undo files could not be made independent of the database, "+
			"and need restore --unproved once it takes writes", "error", err)
		return nil
	}
	return err
}

// Demote implements replication.Switcher. It records the head of history as the
// replica's floor, so that Recover says Replica only for a file with its checksum.
func (e *Engine) Demote(_ context.Context, history stream.History, _ *watchdog.Work) error {
	if e.unusable != nil {
		return e.unusable
	}
	opts := e.keeper.opts
	rec, err := loadRecord(opts)
	if err != nil {
		return err
	}
	head := history.Head()
	if mark, err := page.ParseMark(head.Mark); err == nil || rec.Floor.Position != head.Position {
		rec.Floor = point{Position: head.Position, State: mark.State}
	}
	if err := history.Sync(); err != nil {
		return err
	}
	if err := opts.makeDir(); err != nil {
		return err
	}
	return store(opts.recordPath(), record{Floor: rec.Floor, Aside: rec.Aside}, nil)
}
