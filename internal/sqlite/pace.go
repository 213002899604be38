package sqlite

import "time"

const (
	// More than busyCommits within a busyWindow is a busy application. Its
	// commits are read every busyPoll and shipped together every busyDelay,
	// which spares it a sync of the WAL for each and sends a hot page once.
	busyCommits = 40
	busyWindow  = 20 * time.Millisecond
	busyPoll    = 500 * time.Microsecond
	busyDelay   = 25 * time.Millisecond

	// The end of a transaction is polled for, between these intervals.
	shortestNap = 20 * time.Microsecond
	longestNap  = 10 * time.Millisecond
	// idlePoll notices what no file event announces.
	idlePoll = time.Second
)

// pace decides when capture reads and ships. The zero value is ready.
type pace struct {
	windowStart time.Time
	commits     uint32
	busyUntil   time.Time

	lastCommit, lastShip time.Time
	expectingSince       time.Time
}

// pause is how long to wait for the next step.
type pause struct {
	length time.Duration
	// deaf is set when file events must not cut it short.
	deaf bool
}

// saw records that commits were read.
func (p *pace) saw(now time.Time, commits uint32) {
	if now.Sub(p.windowStart) > busyWindow {
		p.windowStart, p.commits = now, 0
	}
	if p.commits += commits; p.commits > busyCommits {
		p.busyUntil = now.Add(busyWindow)
	}
	p.lastCommit, p.expectingSince = now, time.Time{}
}

func (p *pace) shipped(now time.Time) { p.lastShip = now }

func (p *pace) busy(now time.Time) bool { return now.Before(p.busyUntil) }

func (p *pace) quietFor(now time.Time) time.Duration { return now.Sub(p.lastCommit) }

// due reports whether what was read should be shipped now. The last commit of
// a burst does not wait for company that is not coming.
func (p *pace) due(now time.Time) bool {
	return !p.busy(now) || now.Sub(p.lastShip) >= busyDelay || p.quietFor(now) >= 4*busyPoll
}

// next returns the pause after a step. While a change is expected, the pause
// is a fraction of the time already spent waiting for it.
func (p *pace) next(now time.Time, expecting bool) pause {
	if !expecting {
		p.expectingSince = time.Time{}
	} else if p.expectingSince.IsZero() {
		p.expectingSince = now
	}
	switch {
	case p.busy(now):
		return pause{length: busyPoll, deaf: true}
	case expecting:
		length := min(max(now.Sub(p.expectingSince)/4, shortestNap), longestNap)
		return pause{length: length, deaf: length < time.Millisecond}
	case p.quietFor(now) < 2*tidyAfter:
		return pause{length: tidyAfter}
	}
	return pause{length: idlePoll}
}
