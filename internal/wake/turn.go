package wake

import "context"

// Turn is a lock whose waiters give up with their context.
type Turn chan struct{}

// NewTurn returns a Turn that nobody has.
func NewTurn() Turn { return make(Turn, 1) }

// Take waits for the turn. If ctx ends first, it returns the cause.
func (t Turn) Take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Leave gives up a turn that was taken.
func (t Turn) Leave() { <-t }
