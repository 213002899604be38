package wire

import (
	"context"
	"net"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/time/rate"
)

// Mode says how a message is sent.
type Mode struct {
	// Packed is set for a body that is compressed already.
	Packed bool
	// Bulk makes the message wait for the window.
	Bulk bool
	// Limit, if set, is charged for the bytes on the wire. Its burst must be
	// at least Burst.
	Limit *rate.Limiter
}

// Burst is the most that one frame charges to a Mode's Limit.
const Burst = maxFrame

// Send sends a message of any size, and does not keep body. The frames of
// one message are never mixed with those of another.
func (l *Link) Send(kind Kind, body []byte, mode Mode) error {
	buf, ok := l.frames.Get().(*[]byte)
	if !ok {
		buf = new([]byte)
	}
	defer l.frames.Put(buf)

	for first := true; first || len(body) > 0; first = false {
		size := min(len(body), maxBody)
		// Most messages are one frame, which is compressed here in parallel.
		*buf = beginFrame(*buf, kind, body[:size], l.packs(mode, size))
		body = body[size:]
		if mode.Limit != nil {
			if err := mode.Limit.WaitN(l.life, len(*buf)); err != nil {
				return net.ErrClosed
			}
		}
		if first {
			if err := l.message.Take(l.life); err != nil {
				return err
			}
			defer l.message.Leave()
		}

		var flags byte
		if len(body) > 0 {
			flags |= flagMore
		}
		if mode.Bulk {
			if l.window.changed.Until(l.life, l.window.open) != nil {
				return net.ErrClosed
			}
			// Data that compresses very well still counts, so that the window
			// also bounds how much of the database a cut can lose.
			if l.window.send(max(len(*buf), size/4), time.Now()) {
				flags |= flagReceipt
			}
		}
		*buf = sealFrame(*buf, flags)
		if err := l.writeFrame(*buf); err != nil {
			return err
		}
	}
	return nil
}

func (l *Link) packs(mode Mode, size int) bool {
	limited := mode.Limit != nil && mode.Limit.Limit() != rate.Inf
	return !mode.Packed && (!mode.Bulk || limited || l.packing.pack(size, time.Now()))
}

func (l *Link) writeFrame(frame []byte) error {
	if l.muted.Load() != 0 {
		<-l.life.Done()
		return net.ErrClosed
	}
	if err := l.write.Take(l.life); err != nil {
		return err
	}
	defer l.write.Leave()
	return closed(l.socket.together(func() error { return l.ws.WriteMessage(websocket.BinaryMessage, frame) }))
}

// CloseWith closes the link when ctx ends, unless stop is called first.
func (l *Link) CloseWith(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, l.Close)
}
