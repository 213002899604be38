package journal

import (
	"errors"
	"io"
	"math"

	"github.com/replagent/replagent/replication/stream"
)

// Batches reads committed batches in their stored form, across segments.
type Batches struct {
	journal *Journal
	scanner *scanner
	resets  int
	limit   stream.Offset
	end     stream.Offset // of what is known to be committed in the scanner's segment
}

// OpenBatches returns the batches after a position, which may lie inside a
// transaction.
func (j *Journal) OpenBatches(after stream.Position) (*Batches, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	s, err := j.locate(after)
	if err != nil {
		return nil, err
	}
	sc, err := j.openScanner(s, after)
	if err != nil {
		return nil, err
	}
	return &Batches{journal: j, scanner: sc, resets: j.resets, limit: math.MaxUint64, end: after.Offset}, nil
}

// Close releases the file.
func (r *Batches) Close() error { return r.scanner.close() }

// Next returns a run of whole batches of at most MaxBatch bytes, which is
// valid until the next call, or io.EOF at the head.
func (r *Batches) Next() ([]byte, error) {
	first, err := r.next()
	if err != nil {
		return nil, err
	}
	run := []byte(first)
	for r.scanner.buffered() {
		if size, _ := batch(r.scanner.unread).size(); len(run)+size > MaxBatch {
			break
		}
		b, err := r.next()
		if err != nil {
			return nil, err
		}
		run = run[:len(run)+len(b)] // buffered batches are adjacent
	}
	return run, nil
}

func (r *Batches) next() (batch, error) {
	if err := r.advance(); err != nil {
		return nil, err
	}
	b, err := r.scanner.next(r.end)
	return b, r.explain(err)
}

// advance makes sure that the scanner's segment has a committed batch to
// read, or returns io.EOF.
func (r *Batches) advance() error {
	at := r.scanner.at
	if at.Offset < r.end {
		return nil
	}
	j := r.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.resets != r.resets:
		return stream.ErrTrimmed
	case at.Offset >= min(j.head.Position.Offset, r.limit):
		return io.EOF
	}
	i := j.segmentAt(at.Offset)
	if i < 0 {
		return stream.ErrTrimmed
	}
	if s := j.segments[i]; s != r.scanner.segment {
		next, err := j.openScanner(s, at)
		if err != nil {
			return err
		}
		next.buf = r.scanner.buf
		old := r.scanner
		r.scanner = next
		if err := old.close(); err != nil {
			return err
		}
	}
	r.end = min(j.segmentEnd(i), r.limit)
	return nil
}

// explain turns bad bytes into stream.ErrCorrupt.
func (r *Batches) explain(err error) error {
	if !errors.Is(err, errBadBatch) {
		return err
	}
	r.journal.mu.Lock()
	defer r.journal.mu.Unlock()
	if r.journal.resets != r.resets {
		return stream.ErrTrimmed // the bytes were discarded on purpose
	}
	return r.journal.damaged(r.scanner.segment, err)
}
