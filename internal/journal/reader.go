package journal

import (
	"fmt"
	"io"
	"math"

	"github.com/replagent/replagent/internal/compress"
	"github.com/replagent/replagent/replication/stream"
)

// reader turns batches back into transactions.
type reader struct {
	*Batches
	open   bool  // the current transaction has batches that are not yet read
	packed batch // read, but not yet unpacked
	buf    []byte
	body   []byte
}

// Open implements stream.History.
func (j *Journal) Open(after stream.Position) (stream.Reader, error) {
	return j.OpenRange(after, stream.Position{Offset: math.MaxUint64})
}

// OpenRange is Open for a reader that ends at a commit.
func (j *Journal) OpenRange(after, end stream.Position) (stream.Reader, error) {
	batches, err := j.OpenBatches(after)
	if err != nil {
		return nil, fmt.Errorf("read the journal after %s: %w", after, err)
	}
	batches.limit = end.Offset
	return &reader{Batches: batches}, nil
}

func (r *reader) Next() (stream.Commit, error) {
	for r.open {
		if err := r.fetch(); err != nil {
			return stream.Commit{}, err
		}
	}
	r.packed, r.body = nil, nil
	if err := r.advance(); err != nil {
		return stream.Commit{}, err
	}
	from := r.scanner.at
	if err := r.fetch(); err != nil {
		return stream.Commit{}, err
	}
	if !r.open {
		return r.packed.commit(from), nil
	}
	commit, err := r.scanner.peekCommit(r.end)
	return commit, r.explain(err)
}

func (r *reader) fetch() error {
	b, err := r.next()
	if err != nil {
		return err
	}
	r.packed, r.open = b, !b.commits()
	return nil
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.body) == 0 {
		if r.packed == nil {
			if !r.open {
				return 0, io.EOF
			}
			if err := r.fetch(); err != nil {
				return 0, err
			}
		}
		size := r.packed.bodySize()
		if size > cap(r.buf) {
			r.buf = make([]byte, size)
		}
		if err := compress.Unpack(r.buf[:size], r.packed.packed()); err != nil {
			return 0, r.explain(fmt.Errorf("%w: %w", errBadBatch, err))
		}
		r.packed, r.body = nil, r.buf[:size]
	}
	n := copy(p, r.body)
	r.body = r.body[n:]
	return n, nil
}
