package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/watchdog"
)

// pageRetries is how often a page that differs from its hash is read again
// after capture has caught up.
const pageRetries = 8

// pageReader reads pages with no lock, and proves each against its hash.
type pageReader struct {
	source *Source
	size   page.Size
	view   *view
	work   *watchdog.Work
}

func (r *pageReader) catchUp(ctx context.Context) error {
	now, err := r.source.catchUp(ctx, wantNothing)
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
	hash, _ := r.view.hash(n)
	found, err := r.find(ctx, n, hash, data)
	switch {
	case err != nil:
		return err
	case found == differs:
		return r.source.refuse(ctx, n, blemish{Committed: hash, Found: r.view.table.Hash(n, data)}, r.work)
	case found == overtaken:
		clear(data)
	}
	return nil
}

// finding is the outcome of looking for a page by its hash.
type finding int

const (
	matches finding = iota
	// overtaken: a later commit has changed or truncated the page.
	overtaken
	differs
)

// find looks for the page with a given hash, first in data, which was read from
// the file. It leaves there the page, or if that differs, what the file has.
func (r *pageReader) find(ctx context.Context, n page.Number, hash uint64, data []byte) (finding, error) {
	for attempt := 0; ; attempt++ {
		if r.view.mend(n, hash, data) {
			return matches, nil
		}
		if now, exists := r.view.hash(n); now != hash || !exists {
			return overtaken, nil
		}
		if attempt == pageRetries {
			return differs, r.readFile(n, data)
		}
		if err := r.catchUp(ctx); err != nil {
			return differs, err
		}
		if err := r.readFile(n, data); err != nil {
			return differs, err
		}
	}
}
