package enginetest

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// pipeBuffer is what a connection holds in each direction, like a socket.
const pipeBuffer = 256 << 10

// Network is one address in memory. The zero value has nobody listening.
type Network struct {
	mu       sync.Mutex
	listener *listener
	conns    []*conn
	sent     int64
	cutAt    int64
	cutEvery int64
	swallow  bool
	dials    int
}

// Listen takes the address over.
func (n *Network) Listen() net.Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listener = &listener{accepted: make(chan net.Conn), closed: make(chan struct{})}
	return n.listener
}

// Dial connects to whoever listens, whatever the address.
func (n *Network) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	up, down := newPipe(), newPipe()
	client, server := &conn{in: down, out: up, network: n}, &conn{in: up, out: down, network: n, counted: true}
	n.mu.Lock()
	l := n.listener
	n.conns = append(n.conns, client)
	n.dials++
	n.mu.Unlock()
	if l == nil {
		return nil, errRefused
	}
	select {
	case l.accepted <- server:
		return client, nil
	case <-l.closed:
		return nil, errRefused
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

var errRefused = errors.New("connection refused")

// Cut breaks every connection, and loses what they hold.
func (n *Network) Cut() {
	n.mu.Lock()
	conns := n.conns
	n.conns = nil
	n.mu.Unlock()
	for _, c := range conns {
		c.in.close(true)
		c.out.close(true)
	}
}

// CutEvery cuts each time the listener has sent so many more bytes. Zero ends that.
func (n *Network) CutEvery(bytes int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cutEvery, n.cutAt = bytes, n.sent+bytes
}

// Swallow makes all traffic vanish, closes included, or ends that.
func (n *Network) Swallow(on bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.swallow = on
}

// Sent returns the bytes that the listener's side has sent.
func (n *Network) Sent() int64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.sent
}

// Dials returns the connections that have been asked for.
func (n *Network) Dials() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.dials
}

// pass counts bytes that are about to be sent, and reports whether they arrive.
func (n *Network) pass(bytes int) bool {
	n.mu.Lock()
	n.sent += int64(bytes)
	swallow, cut := n.swallow, n.cutEvery > 0 && n.sent >= n.cutAt
	if cut {
		n.cutAt = n.sent + n.cutEvery
	}
	n.mu.Unlock()
	if cut {
		n.Cut()
	}
	return !swallow
}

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
	counted bool
}

func (c *conn) Read(p []byte) (int, error) { return c.in.read(p) }

func (c *conn) Write(p []byte) (int, error) {
	size := 0
	if c.counted {
		size = len(p)
	}
	if !c.network.pass(size) {
		return len(p), nil
	}
	return c.out.write(p)
}

func (c *conn) Close() error {
	c.in.close(true)
	if c.network.pass(0) {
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
