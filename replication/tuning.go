package replication

import (
	"fmt"
	"time"

	"github.com/replagent/replagent/ha"
)

// Tuning holds the settings that can change while a node runs.
type Tuning struct {
	// PingInterval is the time between pings on each link.
	PingInterval time.Duration
	// Handshake bounds the dial, TLS, the upgrade and the hello together.
	Handshake time.Duration
	// Idle is how long the data link may carry no byte.
	Idle time.Duration
	// CopyIdle replaces Idle while a copy runs.
	CopyIdle time.Duration
	// CopyStall is how long a copy may go without a copy frame.
	CopyStall time.Duration
	// StreamStall is how long the primary may be ahead with nothing arriving.
	StreamStall time.Duration
	// Supervisor is how long there may be work to do and no durable progress.
	Supervisor time.Duration
	// Heartbeat sets the controller's liveness check.
	Heartbeat ha.Heartbeat
	// ReconnectInitial and ReconnectMax bound the backoff between attempts.
	ReconnectInitial, ReconnectMax time.Duration
	// CopyMaxRate limits a copy to so many bytes a second on the wire, and 0
	// does not. The lower limit of the two ends applies.
	CopyMaxRate int64
}

// DefaultTuning returns the defaults.
func DefaultTuning() Tuning {
	return Tuning{
		PingInterval:     15 * time.Second,
		Handshake:        10 * time.Second,
		Idle:             time.Minute,
		CopyIdle:         5 * time.Minute,
		CopyStall:        2 * time.Minute,
		StreamStall:      2 * time.Minute,
		Supervisor:       15 * time.Minute,
		Heartbeat:        ha.Heartbeat{Interval: time.Second, Timeout: 5 * time.Second},
		ReconnectInitial: 250 * time.Millisecond,
		ReconnectMax:     30 * time.Second,
	}
}

// pingEvery is PingInterval, shortened where an idle threshold would
// otherwise fire on a healthy link.
func (t Tuning) pingEvery() time.Duration {
	return max(min(t.PingInterval, t.Idle/3, t.CopyIdle/3), time.Millisecond)
}

// Validate refuses settings that cannot work.
func (t Tuning) Validate() error {
	shortest := min(t.PingInterval, t.Handshake, t.Idle, t.CopyIdle, t.CopyStall, t.StreamStall, t.Supervisor,
		t.ReconnectInitial, t.ReconnectMax)
	if shortest <= 0 || t.CopyMaxRate < 0 {
		return fmt.Errorf("every time must be positive and the rate not negative: %+v", t)
	}
	return t.Heartbeat.Validate()
}

// engineStall is how long work on the local database may stand still. It
// spans the phases, so it takes the longer of their thresholds.
func (t Tuning) engineStall() time.Duration { return max(t.CopyStall, t.StreamStall) }

func (t Tuning) pace() pace {
	return pace{Ping: t.pingEvery(), Heartbeat: t.Heartbeat.Interval, CopyStall: t.CopyStall, CopyRate: t.CopyMaxRate}
}

// meet returns the pace that satisfies both a primary's own and a standby's.
func (own pace) meet(theirs pace) pace {
	least := func(a, b time.Duration) time.Duration { return max(min(a, b), time.Millisecond) }
	rate := own.CopyRate
	if theirs.CopyRate > 0 && (rate == 0 || theirs.CopyRate < rate) {
		rate = theirs.CopyRate
	}
	return pace{
		Ping:      least(own.Ping, theirs.Ping),
		Heartbeat: least(own.Heartbeat, theirs.Heartbeat),
		CopyStall: least(own.CopyStall, theirs.CopyStall),
		CopyRate:  rate,
	}
}
