package capture

import (
	"cmp"
	"context"
	"errors"
)

// note is what a survey found, to be written between two transactions.
type note struct {
	records [][]byte
	// schema, if set, is the schema's new id. Alters asks for the next one.
	schema uint64
	alters bool
	// only, if set, is the id that the schema must have for the note to be written.
	only    uint64
	written chan bool
}

// post returns once a note is in the journal. A note that was taken is seen
// through whatever becomes of ctx, so that the caller knows it was written.
func (a *appender) post(ctx context.Context, n note) error {
	n.written = make(chan bool, 1)
	select {
	case a.notes <- n:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	select {
	case written := <-n.written:
		if !written {
			return unsettled()
		}
		return nil
	case <-a.stopped:
		return errors.New("capture stopped")
	}
}

func (a *appender) writeNote(n note) error {
	if n.only != 0 && n.only != a.mark.Schema {
		n.written <- false
		return nil
	}
	a.begin()
	for _, record := range n.records {
		if err := a.write(record); err != nil {
			return err
		}
	}
	if n.alters || n.schema != 0 {
		a.turn(cmp.Or(n.schema, a.mark.Schema+1))
	}
	if err := a.commit(); err != nil {
		return err
	}
	n.written <- true
	return nil
}
