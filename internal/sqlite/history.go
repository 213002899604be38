package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// point is a position, and what the database holds there.
type point struct {
	Position stream.Position `json:"position"`
	State    page.State      `json:"state"`
}

// transaction is one entry of the journal, whose body is next in its reader.
type transaction struct {
	position stream.Position
	mark     page.Mark
}

func (t transaction) point() point { return point{Position: t.position, State: t.mark.State} }

// nextTransaction returns io.EOF when there is none for now.
func nextTransaction(ctx context.Context, reader stream.Reader) (transaction, error) {
	if ctx.Err() != nil {
		return transaction{}, context.Cause(ctx)
	}
	commit, err := reader.Next()
	if err != nil {
		return transaction{}, err
	}
	mark, err := page.ParseMark(commit.Mark)
	if err != nil {
		return transaction{}, fmt.Errorf("at %s: %w", commit.Position, err)
	}
	return transaction{position: commit.Position, mark: mark}, nil
}

// walk visits the transactions after one position, up to another.
func walk(ctx context.Context, history stream.History, after, until stream.Position, work *watchdog.Work,
	visit func(t transaction, body io.Reader) error,
) error {
	reader, err := history.Open(after)
	if err != nil {
		return err
	}
	defer reader.Close()
	for at := after; at.Offset < until.Offset; work.Advance(1) {
		t, err := nextTransaction(ctx, reader)
		if err != nil {
			return err
		}
		if err := visit(t, reader); err != nil {
			return err
		}
		at = t.position
	}
	return nil
}

// outOfReach reports whether a history can never be read on from a position.
func outOfReach(err error) bool {
	return errors.Is(err, stream.ErrTrimmed) || errors.Is(err, stream.ErrUnknown) || errors.Is(err, stream.ErrCorrupt) ||
		errors.Is(err, page.ErrMalformed)
}

// errMismatch means that pages did not lead to the checksum that came with them.
var errMismatch = errors.New("the pages do not match the primary's checksum")

// replay records the pages of a transaction in table, and passes each to
// write, which may be nil. The caller compares the outcome with the mark.
func replay(ctx context.Context, table *page.Table, decoder *page.Decoder, t transaction, body io.Reader,
	work *watchdog.Work, write page.Visitor,
) error {
	if t.mark.State.Size != table.Size() {
		return fmt.Errorf("%w at %s: the page size has changed", errMismatch, t.position)
	}
	err := decoder.Each(body, t.mark.State, func(n page.Number, data []byte) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		work.Advance(1)
		table.Put(n, data)
		if write == nil {
			return nil
		}
		return write(n, data)
	})
	table.Resize(t.mark.State.Pages)
	return err
}
