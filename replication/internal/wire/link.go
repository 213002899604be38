package wire

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/replagent/replagent/internal/wake"
)

// Link is a WebSocket to another agent. Any number of goroutines may send,
// and one may receive.
type Link struct {
	ws      *websocket.Conn
	socket  *socket
	window  window
	packing packing

	life  context.Context
	close context.CancelCauseFunc

	message wake.Turn // held for all frames of a message
	write   wake.Turn // held for one write
	frames  sync.Pool
	pongs   chan []byte
	muted   atomic.Int32

	onFrame  func(Kind)
	received []byte // a frame
	body     []byte // a message
}

func newLink(ws *websocket.Conn, s *socket) *Link {
	l := &Link{ws: ws, socket: s, message: wake.NewTurn(), write: wake.NewTurn(), pongs: make(chan []byte, 1)}
	l.life, l.close = context.WithCancelCause(context.Background())
	ws.SetReadLimit(maxHello)
	// The library's own handlers write from inside a read, where a full
	// socket would stop the reading.
	ws.SetCloseHandler(func(int, string) error { return nil })
	ws.SetPingHandler(func(data string) error {
		select {
		case l.pongs <- []byte(data):
		default:
		}
		return nil
	})
	// No checksum covers the WebSocket's own header, and one changed bit makes a short message a pong.
	ws.SetPongHandler(func(data string) error {
		if _, err := parseFrame([]byte(data)); err == nil {
			return fmt.Errorf("%w: it came as a pong", ErrBadFrame)
		}
		return nil
	})
	return l
}

// Close ends the link at once, and every call that is blocked on it.
func (l *Link) Close() {
	l.close(net.ErrClosed)
	_ = l.socket.Close() // there is nothing to flush and nobody to tell
}

// RemoteAddr returns the peer's address.
func (l *Link) RemoteAddr() net.Addr { return l.socket.RemoteAddr() }

// OnBytes has notice called whenever bytes arrive, pings included.
func (l *Link) OnBytes(notice func()) { l.socket.onBytes.Store(&notice) }

// OnFrame has notice called for each frame of a message, but not for pings.
// Call it before Receive.
func (l *Link) OnFrame(notice func(Kind)) { l.onFrame = notice }

// KeepAlive answers pings until ctx ends. If every is not nil, it also sends
// them, asking for the period again after each and whenever retuned is closed.
func (l *Link) KeepAlive(ctx context.Context, every func() (period time.Duration, retuned <-chan struct{})) error {
	for pinged := time.Now(); ; {
		var due <-chan time.Time
		var retuned <-chan struct{}
		if every != nil {
			var period time.Duration
			period, retuned = every()
			due = time.After(period - time.Since(pinged))
		}
		var err error
		select {
		case <-due:
			pinged, err = time.Now(), l.control(websocket.PingMessage, nil)
		case data := <-l.pongs:
			err = l.control(websocket.PongMessage, data)
		case <-retuned:
		case <-ctx.Done():
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (l *Link) control(messageType int, data []byte) error {
	if Muting(l.muted.Load()) == MuteAll {
		return nil
	}
	if err := l.write.Take(l.life); err != nil {
		return err
	}
	defer l.write.Leave()
	return l.ws.WriteControl(messageType, data, time.Time{})
}

// Muting is how much of a link's output an injected fault holds back.
type Muting int32

// The degrees of muting.
const (
	// MuteMessages lets only pings out.
	MuteMessages Muting = iota + 1
	// MuteAll lets nothing out.
	MuteAll
)

// Mute makes sends block until the link is closed.
func (l *Link) Mute(m Muting) { l.muted.Store(int32(m)) }

// ErrClosed means that the peer or the path ended the link.
var ErrClosed = errors.New("the connection closed")
