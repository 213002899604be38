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

// Conn is one end of a connection of a Network.
type Conn struct {
	in, out *pipe
	peer    *Conn
	network *Network
	// served is set on the listener's end.
	served   bool
	from, to string
	lost     bool // guarded by network.mu
}

func (c *Conn) Read(p []byte) (int, error) { return c.in.read(p) }

func (c *Conn) Write(p []byte) (int, error) {
	size := 0
	if c.served {
		size = len(p)
	}
	if !c.network.pass(c, size) {
		return len(p), nil
	}
	return c.out.write(p)
}

// Close ends this end. The other learns of it unless the way there is lost.
func (c *Conn) Close() error {
	c.in.change(func() { c.in.readEnded = true })
	c.out.change(func() { c.out.writeEnded = true })
	if c.network.pass(c, 0) {
		c.in.close(true)
		c.out.close(false)
	}
	return nil
}

// Peer returns the other end.
func (c *Conn) Peer() *Conn { return c.peer }

// Lose makes all that this end sends from now on vanish, its close included.
func (c *Conn) Lose() {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.lost = true
}

// Cut breaks the connection at both ends, and loses what it holds.
func (c *Conn) Cut() {
	c.in.close(true)
	c.out.close(true)
}

// LocalAddr implements net.Conn.
func (c *Conn) LocalAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

// RemoteAddr implements net.Conn.
func (c *Conn) RemoteAddr() net.Addr { return c.LocalAddr() }

// SetDeadline is SetReadDeadline.
func (c *Conn) SetDeadline(t time.Time) error { return c.SetReadDeadline(t) }

// SetWriteDeadline does nothing.
func (c *Conn) SetWriteDeadline(time.Time) error { return nil }

// SetReadDeadline knows only a deadline in the past, with which net/http
// interrupts a read before it hands a connection over.
func (c *Conn) SetReadDeadline(t time.Time) error {
	c.in.change(func() { c.in.expired = !t.IsZero() && t.Before(time.Now()) })
	return nil
}

// pipe is one direction of a connection.
type pipe struct {
	cond            *sync.Cond
	data            []byte
	closed, expired bool
	// These are known to one end alone.
	readEnded, writeEnded bool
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
		for len(p.data) == 0 && !p.closed && !p.expired && !p.readEnded {
			p.cond.Wait()
		}
		switch {
		case p.expired:
			err = os.ErrDeadlineExceeded
		case len(p.data) == 0 || p.readEnded:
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
		for len(p.data) >= pipeBuffer && !p.closed && !p.writeEnded {
			p.cond.Wait()
		}
		if p.closed || p.writeEnded {
			err = io.ErrClosedPipe
			return
		}
		p.data, n = append(p.data, b...), len(b)
	})
	return n, err
}
