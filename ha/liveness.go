package ha

import "time"

// Liveness is a standby's judgement of one session with its primary. It does
// no I/O and reads no clock.
type Liveness struct {
	heard   time.Time
	poll    time.Time
	lost    bool
	excused bool
}

// NewLiveness begins at the primary's hello, which counts as a message.
func NewLiveness(h Heartbeat, hello time.Time) Liveness {
	return Liveness{heard: hello, poll: hello.Add(h.Interval / 2)}
}

// Heard records a message from the primary.
func (l *Liveness) Heard(now time.Time) { l.heard, l.excused = now, false }

// Silence returns how long the primary has said nothing.
func (l *Liveness) Silence(now time.Time) time.Duration { return now.Sub(l.heard) }

// NextPoll returns when to call Poll, and false once there is no need.
func (l *Liveness) NextPoll() (time.Time, bool) { return l.poll, !l.lost }

// Poll reports whether this call found the primary lost.
func (l *Liveness) Poll(h Heartbeat, now time.Time) bool {
	late := now.Sub(l.poll) > h.Interval
	l.poll = now.Add(h.Interval / 2)
	switch deadline := l.heard.Add(h.Timeout); {
	case now.Before(deadline):
		if deadline.Before(l.poll) {
			l.poll = deadline
		}
		return false
	case late && !l.excused:
		// This process was frozen, and the primary's messages may be waiting
		// unread. One more poll gives the readers time to find them.
		l.excused = true
		return false
	}
	return l.Close()
}

// Close reports whether this call found the primary lost. A closed socket and
// an expired poll both land here, so whichever comes second does nothing.
func (l *Liveness) Close() bool {
	first := !l.lost
	l.lost = true
	return first
}
