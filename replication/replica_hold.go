package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/replication/verify"
)

// hold keeps a replica from applying, so that a view can be taken of it at a
// position that the primary chooses. It lasts until then, or until ctx ends.
type hold struct {
	ctx context.Context
	// end ends ctx.
	end    func(error)
	at     chan stream.Position
	frozen chan verify.View
}

// hold returns once the replica stands still.
func (r *replica) hold(ctx context.Context, end func(error)) (*hold, error) {
	h := &hold{ctx: ctx, end: end, at: make(chan stream.Position, 1), frozen: make(chan verify.View)}
	select {
	case r.holds <- h:
		return h, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// fail tells the holder why the replica cannot go through with it, unless it has given up.
func (h *hold) fail(err error) {
	if h.ctx.Err() == nil {
		h.end(err)
	}
}

// freezeAt applies up to a position, takes a view there, and ends the hold.
func (h *hold) freezeAt(at stream.Position) (verify.View, error) {
	h.at <- at
	select {
	case view := <-h.frozen:
		return view, nil
	case <-h.ctx.Done():
		return nil, context.Cause(h.ctx)
	}
}

// serveHold is the replica's side of a hold. It returns a load that cut it short, or
// a failure to apply: a comparison that fails is no reason to stop replicating.
func (r *replica) serveHold(ctx context.Context, h *hold) (*load, error) {
	var at stream.Position
	for {
		arrived, head := r.journal.Changed(), r.journal.Head().Position
		// The link brings no more than a journal's worth beyond what is applied.
		if !at.IsZero() {
			if head.Offset >= at.Offset {
				head = at
			}
			if err := r.approach(ctx, h, head); err != nil || h.ctx.Err() != nil {
				return nil, err
			}
			if head == at {
				r.show(ctx, h, at)
				return nil, nil
			}
		}
		select {
		case at = <-h.at:
		case <-arrived:
		case next := <-r.loads:
			h.fail(errors.New("the replica needs a resync"))
			return next, nil
		case <-ctx.Done():
			h.fail(context.Cause(ctx))
			return nil, nil
		case <-h.ctx.Done():
			return nil, nil
		}
	}
}

// approach applies up to a position, or fails the hold.
func (r *replica) approach(ctx context.Context, h *hold, to stream.Position) error {
	v := r.look()
	if !v.whole() || v.holding.Position.Offset > to.Offset || r.journal.Contains(to) != nil {
		h.fail(fmt.Errorf("the replica cannot be brought to %s", to))
		return nil
	}
	err := r.apply(ctx, v.holding.Position, to)
	if err != nil {
		h.fail(fmt.Errorf("%w: %w", errStopped, err))
	}
	return err
}

// show gives the holder a view of the replica, or fails the hold.
func (r *replica) show(ctx context.Context, h *hold, at stream.Position) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.ctx, cancel)()
	view, err := r.freeze(ctx, at)
	if err != nil {
		h.fail(cmp.Or(context.Cause(ctx), err))
		return
	}
	select {
	case h.frozen <- view:
	case <-h.ctx.Done():
		_ = view.Close() // nobody is left to tell
	}
}

func (r *replica) freeze(ctx context.Context, at stream.Position) (verify.View, error) {
	defer r.call()()
	freezer, ok := r.target.(verify.Freezer)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	view, err := freezer.Freeze(ctx, &r.work)
	if err != nil {
		return nil, fmt.Errorf("take a view of the replica: %w", err)
	}
	if view.Position() != at {
		return nil, errors.Join(fmt.Errorf("the replica's view is at %s, not at %s", view.Position(), at), view.Close())
	}
	return view, nil
}
