package replication

import (
	"time"

	"github.com/cenkalti/backoff/v4"
)

// retry spaces attempts that make no progress. The zero value is ready.
type retry struct {
	delays *backoff.ExponentialBackOff
}

// next returns the wait before the next attempt. Only progress resets it: a
// peer that accepts and then drops every link is not to be hammered.
func (r *retry) next(t *Tuning, progressed bool) time.Duration {
	initial := min(t.ReconnectInitial, t.ReconnectMax)
	if r.delays == nil || progressed || r.delays.InitialInterval != initial || r.delays.MaxInterval != t.ReconnectMax {
		r.delays = backoff.NewExponentialBackOff(
			backoff.WithInitialInterval(initial),
			backoff.WithMaxInterval(t.ReconnectMax),
			backoff.WithMaxElapsedTime(0), // never give up
		)
	}
	return min(r.delays.NextBackOff(), t.ReconnectMax)
}
