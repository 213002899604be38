package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/capture"
	"github.com/replagent/replagent/internal/postgres/digest"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/replication/verify"
	"github.com/replagent/replagent/watchdog"
)

// freezeLimit is how long Freeze goes on trying. The standby applies nothing meanwhile.
const freezeLimit = 30 * time.Second

var (
	_ verify.Freezer = (*Source)(nil)
	_ verify.Freezer = (*Target)(nil)

	errUnsettled = errors.New("the schema keeps changing")
)

// Freeze returns a snapshot that equals one position of the journal.
func (s *Source) Freeze(ctx context.Context, work *watchdog.Work) (verify.View, error) {
	for deadline := time.Now().Add(freezeLimit); ; {
		view, err := s.freeze(ctx, deadline, work)
		switch {
		case err == nil:
			return view, nil
		case !errors.Is(err, errUnsettled) && !digest.Undefined(err), time.Now().After(deadline):
			return nil, err
		}
	}
}

func (s *Source) freeze(ctx context.Context, deadline time.Time, work *watchdog.Work) (view *digest.View, err error) {
	session, err := digest.Connect(ctx, s.db)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			session.Close()
		}
	}()
	// Align journals the sequences, so at its position a standby is no further back than this.
	floor, err := digest.ReadCounters(ctx, s.db, work)
	if err != nil {
		return nil, err
	}
	before, err := s.fingerprint(ctx, work)
	if err != nil {
		return nil, err
	}
	at, err := s.capturer.Align(ctx, work, session.Snapshot)
	for errors.Is(err, capture.ErrUnaligned) && time.Now().Before(deadline) {
		at, err = s.capturer.Align(ctx, work, session.Snapshot)
	}
	if err != nil {
		return nil, fmt.Errorf("find a snapshot that equals a position: %w", err)
	}
	view, err = session.View(ctx, at, s.filter, work)
	// The server prints definitions as they are now, whatever the snapshot.
	if after, failed := s.fingerprint(ctx, work); failed == nil && after != before {
		return nil, errUnsettled
	} else if err != nil || failed != nil {
		return nil, errors.Join(err, failed)
	}
	counters, err := digest.ReadCounters(ctx, s.db, work)
	counters.Lower(floor)
	view.AddSequences(counters)
	return view, err
}

func (s *Source) fingerprint(ctx context.Context, work *watchdog.Work) (print string, err error) {
	err = s.db.Do(ctx, "look at the schema", work, func(conn *pgx.Conn) error {
		print, err = schema.Fingerprint(ctx, conn)
		return err
	})
	return print, err
}
