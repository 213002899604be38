package ha

import "time"

// maxNewsDelay is how long news may wait to be gathered into one report.
const maxNewsDelay = 50 * time.Millisecond

// Push is what a primary should send on a control link.
type Push int

// The kinds of push.
const (
	// PushNothing means that it is too early.
	PushNothing Push = iota
	// PushReport is a position report.
	PushReport
	// PushNOP is a heartbeat with nothing to say.
	PushNOP
)

// Pusher times a primary's pushes to one standby. Only messages on the control
// link count, since a write on the data link can vanish into a buffer. It does
// no I/O and reads no clock.
type Pusher struct {
	pushed time.Time
	news   time.Time // when the unreported news was first seen
}

// NewPusher begins at the hello, which is the first push.
func NewPusher(hello time.Time) Pusher { return Pusher{pushed: hello} }

// Next returns what to send now, or else how long to wait. News says whether
// the standby's last report is out of date.
func (p *Pusher) Next(interval time.Duration, news bool, now time.Time) (Push, time.Duration) {
	due, push := p.pushed.Add(interval), PushNOP
	if !news {
		p.news = time.Time{}
	} else {
		if p.news.IsZero() {
			p.news = now
		}
		push = PushReport
		if at := p.news.Add(min(maxNewsDelay, interval/4)); at.Before(due) {
			due = at
		}
	}
	if now.Before(due) {
		return PushNothing, due.Sub(now)
	}
	p.pushed, p.news = now, time.Time{}
	return push, 0
}
