package enginetest

import (
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// pipeBuffer is what a connection holds in each direction, like a socket.
const pipeBuffer = 256 << 10

type listener struct {
	accepted chan net.Conn
	closed   chan struct{}
	once     sync.Once
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.accepted:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error   { l.once.Do(func() { close(l.closed) }); return nil }
func (l *listener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

type conn struct {
	in, out *pipe
	network *Network
	// served is set on the listener's end.
	served   bool
	from, to string
	lost     bool // guarded by network.mu
}

func (c *conn) Read(p []byte) (int, error) { return c.in.read(p) }

func (c *conn) Write(p []byte) (int, error) {
	size := 0
	if c.served {
		size = len(p)
	}
	if !c.network.pass(c, size) {
		return len(p), nil
	}
	return c.out.write(p)
}

func (c *conn) Close() error {
	c.in.close(true)
	if c.network.pass(c, 0) {
		c.out.close(false)
	}
	return nil
}

func (c *conn) LocalAddr() net.Addr              { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
func (c *conn) RemoteAddr() net.Addr             { return c.LocalAddr() }
func (c *conn) SetDeadline(t time.Time) error    { return c.SetReadDeadline(t) }
func (c *conn) SetWriteDeadline(time.Time) error { return nil }

// SetReadDeadline knows only a deadline in the past, with which net/http
// interrupts a read before it hands a connection over.
func (c *conn) SetReadDeadline(t time.Time) error {
	c.in.change(func() { c.in.expired = !t.IsZero() && t.Before(time.Now()) })
	return nil
}

// pipe is one direction of a connection.
type pipe struct {
	cond            *sync.Cond
	data            []byte
	closed, expired bool
}

func newPipe() *pipe { return &pipe{cond: sync.NewCond(new(sync.Mutex))} }

func (p *pipe) change(f func()) {
	p.cond.L.Lock()
	defer p.cond.L.Unlock()
	f()
	p.cond.Broadcast()
}

func (p *pipe) close(discard bool) {
	p.change(func() {
		if p.closed = true; discard {
			p.data = nil
		}
	})
}

func (p *pipe) read(b []byte) (n int, err error) {
	p.change(func() {
		for len(p.data) == 0 && !p.closed && !p.expired {
			p.cond.Wait()
		}
		switch {
		case p.expired:
			err = os.ErrDeadlineExceeded
		case len(p.data) == 0:
			err = io.EOF
		default:
			n = copy(b, p.data)
			p.data = p.data[n:]
		}
	})
	return n, err
}

func (p *pipe) write(b []byte) (n int, err error) {
	p.change(func() {
		for len(p.data) >= pipeBuffer && !p.closed {
			p.cond.Wait()
		}
		if p.closed {
			err = io.ErrClosedPipe
			return
		}
		p.data, n = append(p.data, b...), len(b)
	})
	return n, err
}
