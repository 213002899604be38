package journal

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/replagent/replagent/replication/stream"
)

// SetEpoch makes all that is written from now on part of an epoch.
func (j *Journal) SetEpoch(epoch stream.Epoch) {
	j.writing.Lock()
	defer j.writing.Unlock()
	j.epoch = epoch
}

// Write implements stream.Writer.
func (j *Journal) Write(p []byte) (int, error) {
	j.writing.Lock()
	defer j.writing.Unlock()
	for rest := p; len(rest) > 0; {
		if len(j.body) == maxBody {
			if _, err := j.seal(nil); err != nil {
				return len(p) - len(rest), err
			}
		}
		n := min(len(rest), maxBody-len(j.body))
		j.body, rest = append(j.body, rest[:n]...), rest[n:]
	}
	return len(p), nil
}

// Commit implements stream.Writer.
func (j *Journal) Commit(mark []byte) (stream.Position, error) { return j.commit(mark, false) }

// CommitDurably implements stream.Writer.
func (j *Journal) CommitDurably(mark []byte) (stream.Position, error) { return j.commit(mark, true) }

func (j *Journal) commit(mark []byte, durably bool) (stream.Position, error) {
	if len(mark) == 0 || len(mark) > stream.MaxMark {
		return stream.Position{}, fmt.Errorf("a commit's mark has %d bytes, outside 1 to %d", len(mark), stream.MaxMark)
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	commit, err := j.seal(mark)
	if err == nil && durably {
		j.syncing.Lock()
		defer j.syncing.Unlock()
		err = j.syncTo(commit)
	}
	if err != nil {
		return stream.Position{}, err
	}
	j.mu.Lock()
	j.head = commit
	j.mu.Unlock()
	j.changed.Notify()
	return commit.Position, nil
}

// seal stores the buffered body as a batch. The caller holds writing.
func (j *Journal) seal(mark []byte) (stream.Commit, error) {
	from := j.Tail()
	b := makeBatch(j.scratch, from, max(j.epoch, from.Epoch), j.body, mark, time.Now())
	j.scratch = b
	if err := j.store(b, b.end(from)); err != nil {
		return stream.Commit{}, err
	}
	j.body = j.body[:0]
	return b.commit(from), nil
}

// Append stores a run of batches as the primary made them. They must continue
// the tail, so neither a gap nor another history can get in.
func (j *Journal) Append(run []byte) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	defer j.changed.Notify()
	for len(run) > 0 {
		// Stop at the last commit, where a new segment may begin.
		var commit stream.Commit
		at, size, committed := j.Tail(), 0, 0
		for size < len(run) {
			b, err := cutBatch(run[size:], at)
			if err != nil {
				return fmt.Errorf("%w: %w", ErrBadRun, err)
			}
			size += len(b)
			if b.commits() {
				commit, committed = b.commit(at), size
			}
			at = b.end(at)
		}
		if committed == 0 {
			return j.store(run, at)
		}
		if err := j.store(run[:committed], commit.Position); err != nil {
			return err
		}
		j.mu.Lock()
		j.head = commit
		j.mu.Unlock()
		run = run[committed:]
	}
	return nil
}

// ErrBadRun means that what was given to Append does not continue the journal.
var ErrBadRun = errors.New("the batches do not continue the journal")

// store writes batches at the tail. The caller holds writing.
func (j *Journal) store(data []byte, end stream.Position) error {
	if err := j.Err(); err != nil {
		return err
	}
	j.mu.Lock()
	tail, between, last := j.tail, j.tail == j.head.Position, j.segments[len(j.segments)-1]
	j.mu.Unlock()

	err := j.makeRoom(len(data))
	if err == nil && between && int64(tail.Offset-last.base.Offset) >= j.segmentSize() {
		last, err = j.rotate()
	}
	if err == nil {
		err = j.writeAt(data, last.fileOffset(tail.Offset))
	}
	if err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	j.mu.Lock()
	j.tail = end
	j.mu.Unlock()
	return nil
}

// A small write that lengthens the file brings padding along. The syncs of those
// that follow then have no change of size to record, which is a third of their cost.
const smallWrite, padding = 2 << 10, 256 << 10

// writeAt writes to the last segment. The caller holds writing.
func (j *Journal) writeAt(data []byte, at int64) error {
	if end := at + int64(len(data)); len(data) <= smallWrite && end > j.padded {
		pad := min(padding, j.segmentSize()/8)
		data, j.padded = slices.Concat(data, make([]byte, pad)), end+pad
	}
	_, err := j.file.WriteAt(data, at)
	return err
}

// cut ends the last segment at the tail. The caller holds writing.
func (j *Journal) cut() error {
	j.mu.Lock()
	if j.file == nil || len(j.segments) == 0 {
		j.mu.Unlock()
		return nil
	}
	size := j.segments[len(j.segments)-1].fileOffset(j.tail.Offset)
	j.mu.Unlock()
	j.padded = 0
	return j.file.Truncate(size)
}

// rotate begins a segment at the head. The caller holds writing.
func (j *Journal) rotate() (segment, error) {
	head := j.Head()
	j.syncing.Lock()
	defer j.syncing.Unlock()
	if err := errors.Join(j.syncTo(head), j.cut()); err != nil {
		return segment{}, err
	}
	s, file, err := j.createSegment(head.Position)
	if err != nil {
		return segment{}, err
	}
	old := j.file
	j.file = file
	j.mu.Lock()
	j.segments = append(j.segments, s)
	j.mu.Unlock()
	return s, errors.Join(old.Close(), j.trim(false))
}
