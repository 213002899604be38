package journal

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/replagent/replagent/replication/stream"
)

// Abort implements stream.Writer.
func (j *Journal) Abort() error {
	j.writing.Lock()
	defer j.writing.Unlock()
	j.body = j.body[:0]
	j.mu.Lock()
	if j.tail == j.head.Position || len(j.segments) == 0 {
		j.mu.Unlock()
		return nil
	}
	j.tail = j.head.Position
	j.mu.Unlock()
	if err := j.cut(); err != nil {
		return fmt.Errorf("discard the journal's open transaction: %w", err)
	}
	return nil
}

// Restart implements stream.Writer.
func (j *Journal) Restart() (stream.Position, error) {
	// Skipping an offset puts even a standby at the old head behind the new
	// history, and the new hash keeps any later one from matching it.
	base := j.Head().Position
	j.writing.Lock()
	base.Epoch, base.Offset, base.Hash = max(j.epoch, base.Epoch), base.Offset+1, rand.Uint64()
	j.writing.Unlock()
	return base, j.Reset(base)
}

// Reset discards everything, and begins again at base.
func (j *Journal) Reset(base stream.Position) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	j.syncing.Lock()
	defer j.syncing.Unlock()
	defer j.changed.Notify()

	j.body, j.padded = j.body[:0], 0
	j.keep.Release()
	j.mu.Lock()
	j.resets++
	j.segments, j.floor, j.broken = nil, 0, nil
	j.head, j.tail, j.durable = stream.Commit{Position: base}, base, stream.Commit{Position: base}
	j.mu.Unlock()
	if j.file != nil {
		_ = j.file.Close() // its contents no longer matter
		j.file = nil
	}

	paths, err := j.segmentPaths()
	if err == nil {
		err = errors.Join(j.removeAll(paths), j.opts.Files.SyncDir(j.opts.Dir))
	}
	var s segment
	if err == nil {
		s, j.file, err = j.createSegment(base)
	}
	if err != nil {
		return fmt.Errorf("reset the journal: %w", err)
	}
	j.mu.Lock()
	j.segments = []segment{s}
	j.mu.Unlock()
	return nil
}

// Rewind mends a journal whose sync has failed, by discarding all that is not
// durable. What others were told it holds is kept. It does nothing to any other.
func (j *Journal) Rewind() error {
	j.writing.Lock()
	defer j.writing.Unlock()
	j.syncing.Lock()
	defer j.syncing.Unlock()
	if !errors.Is(j.Err(), ErrSyncFailed) {
		return nil
	}
	defer j.changed.Notify()
	j.mu.Lock()
	if j.head.Position != j.durable.Position {
		j.resets++
	}
	j.body, j.head, j.tail = j.body[:0], j.durable, j.durable.Position
	j.mu.Unlock()
	if err := errors.Join(j.cut(), j.file.Sync()); err != nil {
		return fmt.Errorf("rewind the journal after a failed sync: %w", err)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.broken = nil
	return nil
}
