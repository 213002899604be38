package standby

import (
	"context"

	"github.com/replagent/replagent/internal/postgres/digest"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/replication/verify"
	"github.com/replagent/replagent/watchdog"
)

// Freeze returns a snapshot of the replica at the position that it has applied.
func (t *Target) Freeze(ctx context.Context, work *watchdog.Work) (_ verify.View, err error) {
	session, err := digest.Connect(ctx, t.db)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			session.Close()
		}
	}()
	if _, err := session.Snapshot(ctx); err != nil {
		return nil, err
	}
	view, err := session.View(ctx, t.state.position, schema.Filter{}, work)
	if err != nil {
		return nil, err
	}
	counters, err := digest.ReadCounters(ctx, t.db, work)
	if err != nil {
		return nil, err
	}
	view.AddSequences(counters)
	return view, nil
}
