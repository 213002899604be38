package watchdog

import (
	"math"
	"sync"
	"time"
)

// maxDoublings caps a threshold at 32 times its setting.
const maxDoublings = 5

// Escalation doubles the threshold of a guard that keeps firing at one place,
// so that a source slower than the setting still gets through. It outlives
// sessions. The zero value is ready, and it is safe for concurrent use.
type Escalation[Place comparable] struct {
	mu      sync.Mutex
	at      Place
	firings int
}

// Fired records that the guard fired at a place.
func (e *Escalation[Place]) Fired(at Place) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if at != e.at {
		e.at, e.firings = at, 0
	}
	e.firings++
}

// Reset forgets the firings.
func (e *Escalation[Place]) Reset() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.firings = 0
}

// Scale returns the threshold to use at a place. One firing may be bad luck,
// so only the second and later ones double it.
func (e *Escalation[Place]) Scale(setting time.Duration, at Place) time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	if at != e.at || e.firings < 2 {
		return setting
	}
	doublings := min(e.firings-1, maxDoublings)
	return min(setting, math.MaxInt64>>doublings) << doublings
}
