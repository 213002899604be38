package capture

import "time"

// The walsender writes each message by itself, and waking for each one costs
// both ends more than decoding it.
const (
	// A flood is floodMessages within floodWindow.
	floodMessages = 24
	floodWindow   = 2 * time.Millisecond
	// shortRead is the size under which a read is taken to have emptied the socket.
	shortRead = 32 << 10

	// In a flood we wait for at most 1/lagShare of how far the walsender is behind anyway.
	lagShare           = 8
	minPause, maxPause = 300 * time.Microsecond, 20 * time.Millisecond
	maxPatience        = 50 * time.Millisecond

	// A Unix socket holds a few hundred messages. TCP holds megabytes, and once the
	// receiver's window is full, it merges them at a fraction of the cost of sending each.
	unixGather, tcpGather = 12 << 10, 512 << 10
	tcpWindow             = 64 << 10
)

// pacer decides how long to let the walsender's messages gather. A lone
// transaction waits for nothing.
type pacer struct {
	// gather is how many bytes the socket holds without holding the walsender up.
	gather int
	// lag is the age of the transaction being sent, by the server's clock.
	lag time.Duration

	window   time.Time
	messages int // since window
	paused   time.Time
	bytes    int // since paused
	lastRead int
}

func (p *pacer) read(bytes int) { p.lastRead, p.bytes = bytes, p.bytes+bytes }

func (p *pacer) flooded() bool { return p.messages >= floodMessages }

// patience returns how long the commits read so far may wait for more.
func (p *pacer) patience() time.Duration {
	if !p.flooded() {
		return 0
	}
	return min(p.lag/lagShare, maxPatience)
}

// pause returns how long to wait before the next read.
func (p *pacer) pause(now time.Time) time.Duration {
	if now.Sub(p.window) > floodWindow {
		p.messages, p.window = 0, now
	}
	if !p.flooded() || p.lastRead >= shortRead {
		return 0
	}
	filling := min(now.Sub(p.paused), time.Second) * time.Duration(p.gather) / time.Duration(max(p.bytes, 1))
	p.paused, p.bytes = now, 0
	return max(minPause, min(filling, p.patience(), maxPause))
}
