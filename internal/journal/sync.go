package journal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/stream"
)

// syncDelay gathers commits into one sync, and keeps that sync from competing
// for the disk with the commit that is on its way to readers.
const syncDelay = 100 * time.Millisecond

// Sync implements stream.History.
func (j *Journal) Sync() error {
	j.syncing.Lock()
	defer j.syncing.Unlock()
	return j.syncTo(j.Head())
}

// syncTo makes the journal durable up to a commit. The caller holds syncing.
func (j *Journal) syncTo(commit stream.Commit) error {
	j.mu.Lock()
	broken, done := j.broken, commit.Position.Offset <= j.durable.Position.Offset
	j.mu.Unlock()
	if broken != nil || done || j.file == nil {
		return broken
	}
	err := j.file.Sync()
	if err == nil {
		// The note reaches the disk some time later, so it is never ahead. One
		// that a full disk refuses is merely further behind.
		_, _ = j.file.WriteAt(syncedNote(commit.Position.Offset), syncedAt)
	}
	defer j.changed.Notify()
	j.mu.Lock()
	defer j.mu.Unlock()
	if err != nil {
		// The kernel may have dropped the pages, and would report success next time.
		j.broken = fmt.Errorf("%w: %w", ErrSyncFailed, err)
		return j.broken
	}
	j.durable = commit
	return nil
}

// ErrSyncFailed means that nothing after Durable can be trusted.
var ErrSyncFailed = errors.New("the journal could not be synced")

// KeepSynced syncs shortly after each commit, until ctx ends. After a failure
// the journal is of no use until it is rewound.
func (j *Journal) KeepSynced(ctx context.Context, failed func(error)) error {
	dirty := func() bool {
		j.mu.Lock()
		defer j.mu.Unlock()
		return j.broken == nil && j.durable.Position.Offset < j.head.Position.Offset
	}
	for j.changed.Until(ctx, dirty) == nil && wake.After(ctx, syncDelay) == nil {
		if err := j.Sync(); err != nil {
			failed(err)
		}
	}
	return context.Cause(ctx)
}

// Err returns why the journal must be rewound or reset before it can be written, if it must.
func (j *Journal) Err() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.broken == nil && len(j.segments) == 0 {
		return fmt.Errorf("%w: it has no segment to write to", stream.ErrCorrupt)
	}
	return j.broken
}
