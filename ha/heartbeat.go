package ha

import (
	"fmt"
	"time"
)

// Heartbeat holds the two times of the liveness check.
type Heartbeat struct {
	// Interval is the longest that a primary leaves a standby without a push.
	Interval time.Duration
	// Timeout is how long a standby hears nothing before it gives the primary up.
	Timeout time.Duration
}

// Validate refuses times under which one late heartbeat would look like a
// dead primary.
func (h Heartbeat) Validate() error {
	if h.Interval <= 0 {
		return fmt.Errorf("heartbeat.interval %s is not positive: use a duration such as 1s", h.Interval)
	}
	if least := 2 * h.Interval; h.Timeout < least {
		return fmt.Errorf("heartbeat.timeout %s is under twice heartbeat.interval %s: use at least %s",
			h.Timeout, h.Interval, least)
	}
	return nil
}
