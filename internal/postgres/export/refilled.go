package export

import (
	"context"
	"errors"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/replication/stream"
)

var errRefilled = errors.New("the journal has all the rows of the view")

// leaveToJournal ends the reading of a view that has had to start again, if the journal has a refresh
// which the standby will replay. Otherwise one that is refreshed more often than it can be read would never end.
func (j job) leaveToJournal(ctx context.Context, r *rangeReader) error {
	if err := j.capturer.Flush(ctx, j.work); err != nil {
		return err
	}
	_, history, err := j.schemaOf(ctx, j.copy, j.work)
	if err != nil {
		return err
	}
	err = change.Scan(ctx, history, j.copy.start, history.Head().Position, func(record *change.Record, _ stream.Position, _ uint64) error {
		j.work.Advance(1)
		view, err := ddl.Fills(record)
		if view == r.table.OID && !r.mark.First.Sees(record.XID) {
			return errRefilled
		}
		return err
	})
	if !errors.Is(err, errRefilled) {
		return err
	}
	r.done = true
	r.out.cut(r.mark.Encode(), true)
	return nil
}
