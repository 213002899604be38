package capture

import (
	"context"
	"errors"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/mvcc"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// ErrUnaligned means that a snapshot equals no position. Another one may.
var ErrUnaligned = errors.New("transactions became visible in another order than they committed")

// Align calls take, and returns the position of the journal that has just the
// transactions that its snapshot sees. It is no earlier than the head was.
//
// Meanwhile each of the database's transactions gets one of the journal's to
// itself, so that such a position exists whenever the snapshot sees a prefix
// of the commits. A transaction that is still open is in neither.
func (c *Capturer) Align(ctx context.Context, work *watchdog.Work, take func(context.Context) (mvcc.Snapshot, error),
) (at stream.Position, err error) {
	start, _, err := c.Origin(ctx, work)
	if err != nil {
		return at, err
	}
	err = c.during(ctx, work, func(ctx context.Context, s *session) error {
		snapshot, err := s.takeApart(ctx, take, work)
		if err == nil {
			at, err = prefix(ctx, s.journal, start, snapshot)
		}
		return err
	})
	return at, err
}

func (s *session) takeApart(ctx context.Context, take func(context.Context) (mvcc.Snapshot, error), work *watchdog.Work,
) (mvcc.Snapshot, error) {
	s.appender.aligning.Add(1)
	defer s.appender.aligning.Add(-1)
	snapshot, err := take(ctx)
	if err != nil {
		return snapshot, err
	}
	return snapshot, s.surveyor.catchUp(ctx, work)
}

// prefix finds where a snapshot's transactions end, given that it sees all
// before start and that the journal has all that it sees.
func prefix(ctx context.Context, history stream.History, start stream.Position, snapshot mvcc.Snapshot) (stream.Position, error) {
	var (
		head       = history.Head().Position
		at, newest stream.Position // before the first that is not seen, and the last that is
	)
	err := change.Scan(ctx, history, start, head, func(record *change.Record, before stream.Position, _ uint64) error {
		switch {
		case record.Kind != change.Begin:
		case snapshot.Sees(record.XID):
			if newest = before; !at.IsZero() {
				return ErrUnaligned
			}
		case before == newest:
			return ErrUnaligned
		case at.IsZero():
			at = before
		}
		return nil
	})
	if at.IsZero() {
		at = head
	}
	return at, err
}
