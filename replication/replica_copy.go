package replication

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/replication/stream"
)

// load is a session's request that the replica take its chunks.
type load struct {
	// plan is a new one, or nil to resume the one with id.
	plan   *copy.Plan
	id     string
	reason copy.Reason
	// ready is closed once loader and basis are set.
	ready  chan struct{}
	loader *copy.Loader
	basis  []byte
	// fail ends the session, and gone is closed once it will put no more chunks.
	fail func(error)
	gone chan struct{}
}

// startLoad hands a load to the replica and waits until it can take chunks.
// Whatever it returns, the caller closes l.gone in the end.
func (r *replica) startLoad(ctx context.Context, l *load) error {
	r.update(func(v *view) { v.loading = true })
	select {
	case r.loads <- l:
	case <-ctx.Done():
		r.update(func(v *view) { v.loading = false })
		return context.Cause(ctx)
	}
	select {
	case <-l.ready:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// load stores a session's chunks until the copy has them all or the session is gone.
func (r *replica) load(ctx context.Context, l *load) (err error) {
	defer func() { r.endLoad(l, err) }()
	if err := r.prepare(ctx, l); err != nil {
		return err
	}
	l.loader = copy.NewLoader(r.target, r.look().holding.Cursor, r.committed, &r.work)
	r.update(func(v *view) {
		v.loader, v.end = l.loader, stream.Position{} // later chunks need a later end
		v.copy.start(time.Now())
	})
	close(l.ready)

	crew := newCrew(ctx)
	crew.run(func(ctx context.Context) error {
		select {
		case <-l.gone:
			l.loader.Close()
		case <-ctx.Done():
		}
		return nil
	})
	err = l.loader.Run(ctx)
	crew.end(nil)
	_ = crew.wait() // its one task cannot fail
	return err
}

func (r *replica) prepare(ctx context.Context, l *load) (err error) {
	defer r.call()()
	if l.plan != nil {
		if err := r.target.Begin(ctx, *l.plan, l.reason, &r.work); err != nil {
			return fmt.Errorf("begin the copy: %w", err)
		}
		// First, so that the new journal is never reported along with the old replica.
		r.update(func(v *view) {
			v.holding, v.end = Holding{Contents: Partial, Cursor: copy.NewCursor(*l.plan)}, stream.Position{}
			v.copy.track(v.holding.Cursor)
			v.err, v.repair = nil, false
		})
		r.needed.Move(l.plan.Start)
		if err := r.journal.Reset(l.plan.Start); err != nil {
			return err
		}
	} else if r.look().place().plan != l.id {
		return errRecovered
	}
	if l.basis, err = r.target.Basis(ctx, &r.work); err != nil {
		return fmt.Errorf("describe what the copy already has: %w", err)
	}
	return nil
}

// endLoad lets the next session see the cursor. After a failure the cursor is
// in doubt, so that session first waits for Recover.
func (r *replica) endLoad(l *load, err error) {
	r.update(func(v *view) {
		v.loading, v.loader, v.known = false, nil, v.known && err == nil
		if errors.Is(err, copy.ErrStalePlan) {
			v.stale = v.place().plan
		}
	})
	if err != nil {
		l.fail(&localError{err})
	}
}

func (r *replica) committed(part int, reached copy.Progress) {
	r.update(func(v *view) {
		v.copy.move(v.holding.Cursor, part, reached)
		v.holding.Cursor.Parts[part], v.err = reached, nil
	})
}

func (r *replica) finish(ctx context.Context, v view) error {
	defer r.call()()
	if err := r.journal.Contains(v.end); err != nil {
		return fmt.Errorf("find the copy's end %s: %w", v.end, err)
	}
	// The database must not get ahead of the journal that it is found again by.
	if err := r.journal.Sync(); err != nil {
		return err
	}
	at, err := r.target.Finish(ctx, r.journal, v.end, &r.work)
	if errors.Is(err, copy.ErrStalePlan) {
		r.update(func(now *view) { now.stale, now.end = v.place().plan, stream.Position{} })
		r.abandon(err)
	}
	if err != nil {
		return fmt.Errorf("finish the copy: %w", err)
	}
	r.update(func(v *view) { v.end = stream.Position{} })
	r.log.Info("copy finished", "position", at.String(), "total_bytes", v.copy.total)
	r.applied(at)
	return nil
}

// localError is a session's end that this node's own database caused.
type localError struct{ error }

func (e *localError) Unwrap() error { return e.error }
