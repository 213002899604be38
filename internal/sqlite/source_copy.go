package sqlite

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

const (
	// skipBytes is the most that one empty chunk passes over.
	skipBytes = 64 << 20
	// A page that differs from its hash is read again after capture has caught
	// up; this many times, and once more after a rehash.
	pageRetries = 8
)

// Plan implements copy.Source. It holds nothing: a copy reads the live file.
func (s *Source) Plan(ctx context.Context, id string, _ *watchdog.Work) (copy.Plan, error) {
	now, err := s.catchUp(ctx, false)
	if err != nil {
		return copy.Plan{}, err
	}
	info, err := os.Stat(s.opts.Path)
	if err != nil {
		return copy.Plan{}, err
	}
	return newPlan(id, now.Position, now.State, info.Mode())
}

// End implements copy.Source.
func (s *Source) End(ctx context.Context, _ copy.Cursor, _ *watchdog.Work) (stream.Position, error) {
	now, err := s.catchUp(ctx, false)
	return now.Position, err
}

// Read implements copy.Source. A chunk is a page number and the pages from
// there on, or empty where it passes over pages that the standby has.
func (s *Source) Read(ctx context.Context, req copy.Request, send func([]byte, copy.Progress) error, work *watchdog.Work) error {
	l, err := parseLayout(req.Cursor.Plan)
	if err != nil {
		return err
	}
	basis, err := page.ParseBasis(req.Basis)
	if err != nil {
		return err
	}
	next, err := l.next(req.Part, req.Cursor.Parts[req.Part])
	if err != nil {
		return err
	}
	r := pageReader{source: s, size: l.Start.Size}
	if err := r.catchUp(ctx, false); err != nil {
		return err
	}
	_, last := l.bounds(req.Part)
	buffer := make([]byte, page.NumberSize+copy.ChunkSize)
	for next <= last {
		var chunk []byte
		count := r.view.held(basis, next, min(last-next+1, r.size.Count(skipBytes)))
		if count == 0 {
			limit := min(last-next+1, r.size.Count(copy.ChunkSize))
			for count = 1; count < limit && r.view.held(basis, next+count, 1) == 0; {
				count++
			}
			chunk = buffer[:page.NumberSize+r.size.Bytes(count)]
			binary.BigEndian.PutUint32(chunk, uint32(next))
			if err := r.read(ctx, next, chunk[page.NumberSize:]); err != nil {
				return err
			}
		}
		next += count
		work.Advance(uint64(count))
		if err := send(chunk, l.progress(req.Part, next)); err != nil {
			return err
		}
	}
	return nil
}

// pageReader reads pages with no lock, and proves each against its hash.
type pageReader struct {
	source *Source
	size   page.Size
	view   *view
}

func (r *pageReader) catchUp(ctx context.Context, rehash bool) error {
	now, err := r.source.catchUp(ctx, rehash)
	if err != nil {
		return err
	}
	if now.State.Size != r.size {
		return fmt.Errorf("%w: the page size is now %d", copy.ErrStalePlan, now.State.Size)
	}
	r.view = now.view
	return nil
}

// read fills into with the pages from first on.
func (r *pageReader) read(ctx context.Context, first page.Number, into []byte) error {
	if err := r.readFile(first, into); err != nil {
		return err
	}
	for n := first; len(into) > 0; n, into = n+1, into[r.size:] {
		if err := r.prove(ctx, n, into[:r.size]); err != nil {
			return err
		}
	}
	return nil
}

// readFile leaves zeros for pages that are past the file's end, and for a file
// that capture has closed. Their hashes then send the reader elsewhere.
func (r *pageReader) readFile(first page.Number, into []byte) error {
	n, err := r.view.file.ReadAt(into, r.size.Offset(first))
	clear(into[n:])
	if errors.Is(err, io.EOF) || errors.Is(err, os.ErrClosed) {
		return nil
	}
	return err
}

// prove makes data the captured page, or zeros if the journal has overtaken the
// copy: a page that changes after the plan's start reaches the standby that way.
func (r *pageReader) prove(ctx context.Context, n page.Number, data []byte) error {
	want, exists := r.view.hash(n)
	for attempt := 0; exists; attempt++ {
		if r.view.mend(n, want, data) {
			return nil
		}
		if attempt > pageRetries {
			return fmt.Errorf("page %d of %s differs from its hash each time it is read", n, r.source.opts.Path)
		}
		if err := r.catchUp(ctx, attempt == pageRetries); err != nil {
			return err
		}
		if now, _ := r.view.hash(n); now != want {
			break
		}
		if err := r.readFile(n, data); err != nil {
			return err
		}
	}
	clear(data)
	return nil
}
