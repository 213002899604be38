package watchdog

import (
	"context"
	"time"
)

// Supervise looks this many times in a threshold, and at least once a second.
const looks = 8

// Supervise returns a *FiredError once observe has reported work to do, and the
// same progress, for the threshold. It returns nil when ctx ends.
func Supervise[Progress comparable](ctx context.Context, cause error, threshold Threshold,
	observe func() (progress Progress, busy bool),
) error {
	last, wasBusy := observe()
	since := time.Now()
	for {
		limit := threshold()
		select {
		case <-time.After(min(max(limit/looks, time.Millisecond), time.Second)):
		case <-ctx.Done():
			return nil
		}
		progress, busy := observe()
		if !busy || !wasBusy || progress != last {
			since = time.Now()
		}
		last, wasBusy = progress, busy
		if silence := time.Since(since); silence >= limit {
			return &FiredError{Cause: cause, Threshold: limit, Silence: silence}
		}
	}
}
