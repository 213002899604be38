package wire

import (
	"sync"
	"time"
)

const (
	// packingPeriod is how long one way of sending is tried before it is judged.
	packingPeriod = 50 * time.Millisecond
	// Under minTrialRate the path is the limit, and there is nothing to try.
	minTrialRate = 50 << 20
	// Bytes cost something too, so leaving them unpacked must win by plainGain.
	plainGain = 1.15
	// maxTrialGap is the most periods between two trials of the other way.
	maxTrialGap = 64
)

// packing decides whether bulk data is compressed. On a path of several
// gigabits, compressing is slower than sending. It tries the other way now and
// then, and keeps whichever moves more of the database in a second.
type packing struct {
	// direct is set if no proxy or address translation lies between the ends.
	// Traffic through one is often metered, and is always compressed.
	direct bool
	// local is set if both ends are on one host. The compressor then also takes
	// the processor from the databases, so any good rate without it will do.
	local bool

	mu       sync.Mutex
	plain    bool // the way that is kept
	trial    bool // the other way is being tried
	began    time.Time
	bytes    int
	rate     float64 // of the way that is kept
	gap, due int
}

// pack reports whether to compress a frame with a body of the given size.
func (p *packing) pack(size int, now time.Time) bool {
	if !p.direct {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if elapsed := now.Sub(p.began); elapsed >= packingPeriod {
		if p.began.IsZero() {
			p.plain = p.local
		} else {
			p.judge(float64(p.bytes) / elapsed.Seconds())
		}
		p.began, p.bytes = now, 0
	}
	p.bytes += size
	return p.plain == p.trial
}

// judge ends a period in which data moved at a rate.
func (p *packing) judge(rate float64) {
	if !p.trial {
		p.rate, p.due = rate, p.due-1
		if rate < minTrialRate {
			p.trial = p.plain
		} else {
			p.trial = p.due <= 0 && (!p.local || !p.plain)
		}
		return
	}
	plain, packed := rate, p.rate
	if p.plain {
		plain, packed = packed, plain
	}
	wasPlain := p.plain
	p.plain, p.trial = plain >= minTrialRate && (p.local || plain > packed*plainGain), false
	if p.gap = min(4*max(p.gap, 1), maxTrialGap); p.plain != wasPlain {
		p.gap = 2
	}
	p.due = p.gap
}
