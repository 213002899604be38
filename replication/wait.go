package replication

import (
	"context"

	"github.com/replagent/replagent/internal/wake"
)

// wait returns once everything that the primary had committed when the call
// began can be read here, with the session in which that came true. It outlasts
// reconnects, copies and retries.
func (s *standby) wait(ctx context.Context) (*controlLink, error) {
	for {
		var control *controlLink
		if s.until(ctx, func(v view) bool { control = s.control; return s.following(v) }) && s.catchUp(ctx, control) {
			return control, nil
		}
		if err := wake.After(ctx, ackGap); err != nil {
			return nil, err
		}
	}
}

// catchUp is one try at Wait. An offset means something only within one
// history, so it fails with the session in which the primary was asked.
func (s *standby) catchUp(ctx context.Context, control *controlLink) bool {
	target, err := s.flush(ctx, control)
	if err != nil {
		return false
	}
	reached := s.until(ctx, func(v view) bool {
		return !control.alive() || (s.following(v) && v.holding.Position.Offset >= target.Offset)
	})
	// The database may have been changed behind the agent's back just now.
	return reached && control.alive() && s.replica.lookNow(ctx) && s.replica.look().whole()
}

// until reports whether a condition, which is called under mu, came to hold
// before ctx ended.
func (s *standby) until(ctx context.Context, condition func(view) bool) bool {
	for {
		changed, applied := s.changed.Next(), s.replica.changed.Next()
		s.mu.Lock()
		holds := condition(s.replica.look())
		s.mu.Unlock()
		if holds {
			return true
		}
		select {
		case <-changed:
		case <-applied:
		case <-ctx.Done():
			return false
		}
	}
}

// lookNow has the target look at its database, and reports whether all is well.
func (r *replica) lookNow(ctx context.Context) bool {
	looked := make(chan error, 1)
	for looks := r.looks; ; looks = nil {
		select {
		case looks <- looked:
		case err := <-looked:
			return err == nil
		case <-ctx.Done():
			return false
		}
	}
}
