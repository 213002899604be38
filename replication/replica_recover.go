package replication

import (
	"context"
	"errors"
	"fmt"

	"github.com/replagent/replagent/replication/stream"
)

// errRecovered ends a data link whose picture of the database is out of date.
var errRecovered = errors.New("the database is not where it was")

// recover asks the target what it holds, and makes the journal fit that. It
// reports whether that is news to the present data link.
func (r *replica) recover(ctx context.Context) (moved bool, err error) {
	rewound, err := r.rewind()
	if err != nil {
		return false, err
	}
	done := r.call()
	holding, err := r.target.Recover(ctx, r.journal, &r.work)
	done()
	if err != nil {
		return false, fmt.Errorf("find what the database holds: %w", err)
	}

	var from stream.Position
	switch holding.Contents {
	case Replica:
		from = holding.Position
	case Partial:
		if err := holding.Cursor.Validate(); err != nil {
			return false, err
		}
		from, holding.Cursor = holding.Cursor.Plan.Start, holding.Cursor.Clone()
	case Foreign:
		if !r.overwrite {
			return false, notOurs(holding.Detail)
		}
	case Diverged:
		r.log.Warn("the replica has diverged and needs a resync", "cause", holding.Detail)
	case Empty:
	}
	reset, err := r.fitJournal(from)
	if err != nil {
		return false, err
	}

	r.update(func(v *view) {
		before := *v
		v.known, v.holding = true, holding
		if holding.Contents == Partial {
			v.copy.track(holding.Cursor)
		}
		moved = before.known && (reset || before.holding.Contents != holding.Contents || before.place().plan != v.place().plan)
		if moved {
			v.end = stream.Position{}
		}
		// A failure to apply or to finish stands until that step has worked.
		if !v.whole() && v.end.IsZero() {
			v.err = nil
		}
	})
	if moved {
		r.abandon(errRecovered)
	}
	return moved || rewound, nil
}

// rewind mends a journal whose sync has failed. If that takes anything from it, the data link ends
// at once: the rest of the recovery may fail, and the next one would find nothing amiss.
func (r *replica) rewind() (rewound bool, err error) {
	tail := r.journal.Tail()
	err = r.journal.Rewind()
	if rewound = r.journal.Tail().Offset < tail.Offset; rewound {
		r.update(func(v *view) { v.end = stream.Position{} })
		r.abandon(errRecovered)
	}
	return rewound, err
}

// fitJournal makes sure that the journal goes on from a position, unless that
// is zero. What it discards, the primary can send again.
func (r *replica) fitJournal(from stream.Position) (reset bool, err error) {
	if from.IsZero() {
		r.needed.Release()
		return false, nil
	}
	r.needed.Move(from)
	if err = r.journal.Err(); err == nil {
		err = r.journal.Contains(from)
	}
	if !errors.Is(err, stream.ErrTrimmed) && !errors.Is(err, stream.ErrUnknown) && !errors.Is(err, stream.ErrCorrupt) {
		return false, err
	}
	r.log.Warn("fetching the journal again", "position", from.String(), "cause", err.Error())
	return true, r.journal.Reset(from)
}

func notOurs(detail string) error {
	return fmt.Errorf("%w: the database is not a replica of this cluster (%s): "+
		"choose another, or give --overwrite to set its contents aside and replace them", ErrFatal, detail)
}
