package watchdog

import (
	"context"
	"sync"
	"time"
)

// Guard fires when it is armed and has gone unfed for its threshold. It is
// safe for concurrent use, and cheap enough to feed for every read.
type Guard struct {
	cause     error
	threshold Threshold
	review    chan struct{}

	mu       sync.Mutex
	armed    bool
	fed      time.Time
	pauses   int
	pausedAt time.Time
	parked   bool // Run has no deadline and needs waking
}

// NewGuard returns a guard that is not armed.
func NewGuard(cause error, threshold Threshold) *Guard {
	return &Guard{cause: cause, threshold: threshold, review: make(chan struct{}, 1)}
}

// Arm starts the clock, unless it is running already.
func (g *Guard) Arm() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.armed {
		g.armed, g.fed = true, time.Now()
		g.unpark()
	}
}

// Disarm stops the clock.
func (g *Guard) Disarm() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.armed = false
}

// Feed ends the present silence. It neither arms a guard nor ends a pause, so
// a frame that was in flight cannot start a clock that was stopped.
func (g *Guard) Feed() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.fed = time.Now()
}

// Pause stops charging time to the peer until the matching Resume.
func (g *Guard) Pause() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pauses++; g.pauses == 1 {
		g.pausedAt = time.Now()
	}
}

// Resume goes on counting from where Pause stopped. It does not count from
// zero, or frequent short pauses would hide a stall for ever.
func (g *Guard) Resume() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pauses--; g.pauses > 0 {
		return
	}
	g.fed = time.Now().Add(-max(g.pausedAt.Sub(g.fed), 0))
	g.unpark()
}

// Review makes the guard ask for its threshold again. It is needed only when
// the threshold may have become shorter.
func (g *Guard) Review() {
	select {
	case g.review <- struct{}{}:
	default:
	}
}

func (g *Guard) unpark() {
	if g.parked {
		g.parked = false
		g.Review()
	}
}

// Run returns a *FiredError when the guard fires, or nil when ctx ends.
func (g *Guard) Run(ctx context.Context) error {
	for {
		threshold := g.threshold()
		g.mu.Lock()
		silence := time.Since(g.fed)
		parked := !g.armed || g.pauses > 0
		g.parked = parked
		g.mu.Unlock()

		var deadline <-chan time.Time
		if !parked {
			if silence >= threshold {
				return &FiredError{Cause: g.cause, Threshold: threshold, Silence: silence}
			}
			deadline = time.After(threshold - silence)
		}
		select {
		case <-deadline:
		case <-g.review:
		case <-ctx.Done():
			return nil
		}
	}
}
