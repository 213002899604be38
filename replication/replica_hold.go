package replication

import (
	"context"
	"errors"
	"fmt"

	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/replication/verify"
)

// hold keeps a replica from applying, so that a view can be taken of it at a
// position that the primary chooses. It lasts until then, or until ctx ends.
type hold struct {
	ctx    context.Context
	at     chan stream.Position
	frozen chan frozen
}

type frozen struct {
	view verify.View
	err  error
}

// hold returns once the replica stands still.
func (r *replica) hold(ctx context.Context) (*hold, error) {
	h := &hold{ctx: ctx, at: make(chan stream.Position, 1), frozen: make(chan frozen)}
	select {
	case r.holds <- h:
		return h, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// freezeAt applies up to a position, takes a view there, and ends the hold.
func (h *hold) freezeAt(at stream.Position) (verify.View, error) {
	h.at <- at
	select {
	case f := <-h.frozen:
		return f.view, f.err
	case <-h.ctx.Done():
		return nil, context.Cause(h.ctx)
	}
}

// serveHold is the replica's side of a hold. It returns only a failure to
// apply, since a comparison that fails is no reason to stop replicating.
func (r *replica) serveHold(ctx context.Context, h *hold) (failed error) {
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.ctx, cancel)()
	var at stream.Position
	select {
	case at = <-h.at:
	case <-waiting.Done():
		return nil
	}

	var f frozen
	if f.err = r.await(waiting, at); f.err == nil {
		if failed = r.apply(ctx, r.look().holding.Position, at); failed != nil {
			f.err = fmt.Errorf("%w: %w", errStopped, failed)
		}
	}
	if f.err == nil {
		f.view, f.err = r.freeze(waiting, at)
	}
	select {
	case h.frozen <- f:
	case <-waiting.Done():
		if f.view != nil {
			_ = f.view.Close() // nobody is left to tell
		}
	}
	return failed
}

// await returns once the journal lets the replica be brought to a position.
func (r *replica) await(ctx context.Context, at stream.Position) error {
	if v := r.look(); !v.whole() || v.holding.Position.Offset > at.Offset {
		return fmt.Errorf("the replica cannot be brought to %s", at)
	}
	for moved := r.journal.Changed(); r.journal.Head().Position.Offset < at.Offset; moved = r.journal.Changed() {
		select {
		case <-moved:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return r.journal.Contains(at)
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
