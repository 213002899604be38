package enginetest

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"sync"
)

// Network joins hosts in memory. The zero value has nobody listening.
type Network struct {
	mu        sync.Mutex
	listeners map[string]*listener
	blocked   map[[2]string]bool
	conns     []*Conn
	sent      int64
	cutAt     int64
	cutEvery  int64
	swallow   bool
	dials     int
}

// Listen takes a host's one port over.
func (n *Network) Listen(host string) net.Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners == nil {
		n.listeners = map[string]*listener{}
	}
	n.listeners[host] = &listener{accepted: make(chan net.Conn), closed: make(chan struct{})}
	return n.listeners[host]
}

// URL returns where a host listens. Being local, it is never sent to a proxy.
func URL(host string) string { return "wss://localhost:" + strconv.Itoa(int(host[0])) }

// Dialer returns how a host, whose name is one letter, connects to the others.
func (n *Network) Dialer(from string) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		port, err := strconv.Atoi(strings.TrimPrefix(address, "localhost:"))
		if err != nil {
			return nil, err
		}
		to, up, down := string(rune(port)), newPipe(), newPipe()
		client := &Conn{in: down, out: up, network: n, from: from, to: to}
		client.peer = &Conn{in: up, out: down, peer: client, network: n, served: true, from: to, to: from}
		n.mu.Lock()
		l := n.listeners[to]
		n.conns = append(n.conns, client)
		n.dials++
		n.mu.Unlock()
		if l == nil {
			return nil, errRefused
		}
		select {
		case l.accepted <- client.peer:
			return client, nil
		case <-l.closed:
			return nil, errRefused
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Block makes all that one host sends to another vanish.
func (n *Network) Block(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.blocked == nil {
		n.blocked = map[[2]string]bool{}
	}
	n.blocked[[2]string{from, to}] = true
}

// Heal ends every Block.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.blocked)
}

var errRefused = errors.New("connection refused")

// Cut breaks every connection, and loses what they hold.
func (n *Network) Cut() {
	n.mu.Lock()
	conns := n.conns
	n.conns = nil
	n.mu.Unlock()
	for _, c := range conns {
		c.Cut()
	}
}

// CutEvery cuts each time listeners have sent so many more bytes. Zero ends that.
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

// Sent returns the bytes that listeners have sent.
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
func (n *Network) pass(c *Conn, bytes int) bool {
	n.mu.Lock()
	// Once a byte is lost, no later one may arrive.
	c.lost = c.lost || n.swallow || n.blocked[[2]string{c.from, c.to}]
	n.sent += int64(bytes)
	swallow, cut := c.lost, n.cutEvery > 0 && n.sent >= n.cutAt
	if cut {
		n.cutAt = n.sent + n.cutEvery
	}
	n.mu.Unlock()
	if cut {
		n.Cut()
	}
	return !swallow
}
