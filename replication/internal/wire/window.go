package wire

import (
	"sync"
	"time"

	"github.com/replagent/replagent/internal/wake"
)

const (
	minWindow = 32 << 10
	maxWindow = 32 << 20
	// A window of up to easyWindow is allowed if it drains within easyDelay,
	// whatever the round trip was measured to be.
	easyWindow = 512 << 10
	easyDelay  = 500 * time.Millisecond
)

// window limits the bytes that are sent and not yet read by the peer to about
// twice what the path holds. TCP alone would let megabytes gather in buffers:
// a cut would lose them, and on a slow link heartbeats would queue behind them.
type window struct {
	changed wake.Signal

	mu        sync.Mutex
	size      int64
	roundTrip time.Duration // the shortest seen
	sent      int64
	read      int64
	asked     []receiptAsk
}

// receiptAsk is a frame for which a receipt is due.
type receiptAsk struct {
	sent, read int64 // the counters just after it was sent
	at         time.Time
}

// open reports whether another frame may be sent.
func (w *window) open() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.asked) == 0 || w.sent-w.read < max(w.size, minWindow)
}

// send counts a frame, and reports whether it should ask for a receipt.
func (w *window) send(cost int, now time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sent += int64(cost)
	covered := w.read
	if n := len(w.asked); n > 0 {
		covered = w.asked[n-1].sent
	}
	if w.sent-covered < max(w.size, minWindow)/4 {
		return false
	}
	w.asked = append(w.asked, receiptAsk{sent: w.sent, read: w.read, at: now})
	return true
}

// receipt takes the peer's word that it has read the oldest frame that asked.
func (w *window) receipt(now time.Time) {
	defer w.changed.Notify()
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.asked) == 0 {
		return
	}
	ask := w.asked[0]
	w.asked, w.read = w.asked[1:], ask.sent

	took := max(now.Sub(ask.at), time.Microsecond)
	w.roundTrip = min(w.roundTrip, took)
	rate := float64(ask.sent-ask.read) / took.Seconds()
	fit := max(2*rate*w.roundTrip.Seconds(), min(rate*easyDelay.Seconds(), easyWindow))
	// It shrinks gradually, since one slow receipt says little.
	w.size = min(max(int64(fit), w.size-w.size/8), maxWindow)
}
