package watchdog

import (
	"sync/atomic"
	"time"
)

// Idle is the byte-idle guard. Any byte feeds it, so it catches a dead path
// and nothing else. A copy may be quiet for long, and gets a wider threshold.
type Idle struct {
	*Guard
	copying atomic.Bool
}

// NewIdle returns an armed guard that uses normal until a copy begins.
func NewIdle(normal, copying Threshold) *Idle {
	idle := &Idle{}
	idle.Guard = NewGuard(ErrIdle, func() time.Duration {
		if idle.copying.Load() {
			return copying()
		}
		return normal()
	})
	idle.Arm()
	return idle
}

// SetCopying switches the threshold, also for the silence that is under way:
// the frame that starts a copy may be the last for a while.
func (i *Idle) SetCopying(copying bool) {
	if i.copying.Swap(copying) != copying {
		i.Review()
	}
}
