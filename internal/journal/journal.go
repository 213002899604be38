package journal

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sort"
	"sync"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/stream"
)

// Options configure a Journal.
type Options struct {
	Dir string
	// Files is the real file system if it is nil.
	Files disk.FS
	// MaxSize bounds the history that nothing needs any more.
	MaxSize int64
	Logger  *slog.Logger
}

// Journal is a node's history. On a primary it is written through
// stream.Writer, and on a standby through Append.
type Journal struct {
	opts    Options
	changed wake.Signal

	// Locks are taken in the order writing, syncing, mu. Readers take only mu,
	// which is never held across a write or a sync.
	writing   sync.Mutex
	body      []byte // of the open transaction, not yet in a batch
	scratch   []byte
	epoch     stream.Epoch
	padded    int64 // the last segment's size, if it has zeros past the tail
	unchecked int64 // bytes written since free disk was last measured

	syncing sync.Mutex
	file    disk.File // the last segment; changed under both writing and syncing

	mu       sync.Mutex
	segments []segment
	head     stream.Commit   // the newest commit that readers may see
	tail     stream.Position // after the newest batch
	durable  stream.Commit
	floor    stream.Offset // damage lies before it
	resets   int
	broken   error // a failed sync, after which the file cannot be trusted
	pins     map[*Pin]stream.Offset
	keep     *Pin
}

var _ stream.Writer = (*Journal)(nil)

// Close syncs the journal and closes its file.
func (j *Journal) Close() error {
	j.writing.Lock()
	defer j.writing.Unlock()
	err := errors.Join(j.Sync(), j.cut())
	j.syncing.Lock()
	defer j.syncing.Unlock()
	if j.file != nil {
		err = errors.Join(err, j.file.Close())
		j.file = nil
	}
	return err
}

// Changed returns a channel that is closed when the head, the tail or the
// durable position next moves.
func (j *Journal) Changed() <-chan struct{} { return j.changed.Next() }

// Head implements stream.History. It is zero until the first Reset.
func (j *Journal) Head() stream.Commit {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.head
}

// Start implements stream.History.
func (j *Journal) Start() stream.Position {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range j.segments {
		if s.base.Offset >= j.floor && s.base.Offset <= j.head.Position.Offset {
			return s.base
		}
	}
	return j.head.Position
}

// Tail returns the position after the last batch, which is past Head while a
// transaction is open.
func (j *Journal) Tail() stream.Position {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.tail
}

// Durable returns the newest commit that is known to survive a power loss.
func (j *Journal) Durable() stream.Position {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.durable.Position
}

// Contains returns nil if the committed history passes through p, and
// otherwise stream.ErrTrimmed, stream.ErrUnknown or the failure to tell.
func (j *Journal) Contains(p stream.Position) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	_, err := j.locate(p)
	return err
}

// locate returns the segment in which the batch after p is, or will be. The
// caller holds mu.
func (j *Journal) locate(p stream.Position) (segment, error) {
	head := j.head.Position
	switch {
	case len(j.segments) == 0 || p.Cluster != head.Cluster || p.Offset > head.Offset:
		return segment{}, stream.ErrUnknown
	case p.Offset < max(j.floor, j.segments[0].base.Offset):
		return segment{}, stream.ErrTrimmed
	}
	s := j.segments[j.segmentAt(p.Offset)]
	switch {
	case p == head || p == s.base:
		return s, nil
	case p.Offset == s.base.Offset:
		return segment{}, stream.ErrUnknown
	}
	// A position's hash is the last field of the batch before it. Finding it
	// there proves both that a batch ends at the offset and what came before.
	file, err := j.opts.Files.Open(s.path, os.O_RDONLY)
	if err != nil {
		return segment{}, err
	}
	defer file.Close()
	var hash [hashSize]byte
	_, err = file.ReadAt(hash[:], s.fileOffset(p.Offset)-hashSize)
	switch {
	case errors.Is(err, io.EOF):
		return segment{}, j.damaged(s, fmt.Errorf("it ends before %s", p))
	case err != nil:
		return segment{}, err
	case hashAt(hash[:]) != p.Hash:
		return segment{}, stream.ErrUnknown
	}
	return s, nil
}

// segmentAt returns the index of the last segment that begins at or before
// an offset, or -1. The caller holds mu.
func (j *Journal) segmentAt(at stream.Offset) int {
	return sort.Search(len(j.segments), func(i int) bool { return j.segments[i].base.Offset > at }) - 1
}

// segmentEnd returns where the committed part of segment i ends. The caller holds mu.
func (j *Journal) segmentEnd(i int) stream.Offset {
	if i+1 < len(j.segments) {
		return j.segments[i+1].base.Offset
	}
	return j.head.Position.Offset
}

// damaged gives up the history as far as the end of s, so that nobody is
// sent to the same bad bytes again. The caller holds mu.
func (j *Journal) damaged(s segment, cause error) error {
	if i := j.segmentAt(s.base.Offset); i >= 0 && j.segments[i] == s {
		j.floor = max(j.floor, j.segmentEnd(i))
	}
	return fmt.Errorf("%w: %s: %w", stream.ErrCorrupt, s.path, cause)
}
