package journal

import (
	"errors"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/replication/stream"
)

const (
	// Segments are an eighth of the size limit, within these bounds.
	minSegment = 64 << 10
	maxSegment = 64 << 20
	// keptSegments are never trimmed. The one before the last may hold the last
	// mark, or a transaction over the size limit that standbys are about to read.
	keptSegments = 2
	// roomStep is how much is written between two looks at free disk.
	roomStep = 1 << 20
)

// Strength says whether a Pin outlasts a shortage of disk.
type Strength bool

// The strengths of a pin.
const (
	// Firm is for history without which this node cannot go on.
	Firm Strength = true
	// Yielding is for history kept on behalf of another node.
	Yielding Strength = false
)

// Pin keeps history beyond the size limit.
type Pin struct {
	journal  *Journal
	strength Strength
}

// NewPin returns a pin that keeps nothing yet.
func (j *Journal) NewPin(strength Strength) *Pin { return &Pin{journal: j, strength: strength} }

// Move keeps the history after a position.
func (p *Pin) Move(after stream.Position) {
	p.journal.mu.Lock()
	defer p.journal.mu.Unlock()
	p.journal.pins[p] = after.Offset
}

// Release keeps nothing, until the next Move.
func (p *Pin) Release() {
	p.journal.mu.Lock()
	defer p.journal.mu.Unlock()
	delete(p.journal.pins, p)
}

// Keep implements stream.History.
func (j *Journal) Keep(after stream.Position) { j.keep.Move(after) }

// MaxSize returns the size limit.
func (j *Journal) MaxSize() int64 { return j.opts.MaxSize }

func (j *Journal) segmentSize() int64 { return min(max(j.opts.MaxSize/8, minSegment), maxSegment) }

// makeRoom fails if writing n bytes would cross the floor of free disk even
// with all spare history dropped. The caller holds writing.
func (j *Journal) makeRoom(n int) error {
	if j.unchecked += int64(n); j.unchecked < roomStep {
		return nil
	}
	err := j.opts.Files.Room(j.opts.Dir, roomStep)
	if errors.Is(err, disk.ErrFull) {
		if err = j.trim(true); err == nil {
			err = j.opts.Files.Room(j.opts.Dir, roomStep)
		}
	}
	if err == nil {
		j.unchecked = 0
	}
	return err
}

// trim removes the oldest segments that are over the size limit, or all that
// it can when the disk is short.
func (j *Journal) trim(short bool) error {
	j.mu.Lock()
	// The segment being written is counted as full.
	limit := stream.Offset(max(j.opts.MaxSize-j.segmentSize(), 0))
	var paths []string
	for len(j.segments) > keptSegments && !j.pinned(j.segments[1].base.Offset, short) &&
		(short || j.tail.Offset-j.segments[0].base.Offset > limit) {
		paths = append(paths, j.segments[0].path)
		j.segments = j.segments[1:]
	}
	j.mu.Unlock()
	return j.removeAll(paths)
}

// pinned reports whether any history before an offset is needed. The caller holds mu.
func (j *Journal) pinned(before stream.Offset, short bool) bool {
	for pin, after := range j.pins {
		if after < before && (pin.strength == Firm || !short) {
			return true
		}
	}
	return false
}
