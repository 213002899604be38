package proxy

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// A throttled connection takes its turn on the shared bandwidth with one
	// packet, or on a fast link with a hundredth of a second's worth.
	packetSize     = 1460
	turnsPerSecond = 100
	maxRead        = 128 << 10
	// maxInFlight is how many reads may be on their way through the delay.
	maxInFlight = 256
	// socketBuffer keeps loopback's buffers from hiding megabytes from the count.
	socketBuffer = 128 << 10
)

// link is one relayed connection.
type link struct {
	proxy     *Proxy
	reset     context.CancelFunc
	delay     time.Duration
	swallowed atomic.Bool
}

type packet struct {
	data []byte
	due  time.Time
}

func hang(ctx context.Context, client net.Conn) {
	defer context.AfterFunc(ctx, func() { abort(client) })()
	_, _ = io.Copy(io.Discard, client)
}

func (l *link) relay(ctx context.Context, client net.Conn, target string) {
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	limitBuffers(client)
	limitBuffers(server)
	defer context.AfterFunc(ctx, func() { abort(client); abort(server) })()

	inFlight := 0
	if l.delay > 0 {
		inFlight = maxInFlight
	}
	var pumps sync.WaitGroup
	pump := func(from, to net.Conn, d *direction) {
		packets := make(chan packet, inFlight)
		pumps.Go(func() { l.take(ctx, from, packets, d) })
		pumps.Go(func() { l.deliver(ctx, packets, to, d) })
	}
	pump(server, client, &l.proxy.down)
	pump(client, server, &l.proxy.up)
	pumps.Wait()
}

func (l *link) take(ctx context.Context, from net.Conn, packets chan<- packet, d *direction) {
	defer close(packets)
	buffer := make([]byte, maxRead)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		for data := buffer[:n]; len(data) > 0; {
			turn := len(data)
			if d.bandwidth.Limit() != rate.Inf {
				turn = min(turn, d.bandwidth.Burst())
			}
			if d.bandwidth.WaitN(ctx, turn) != nil {
				if ctx.Err() != nil {
					return
				}
				continue // The limit changed under us.
			}
			d.bytes.Add(int64(turn))
			l.proxy.actIfDue()
			due := time.Now().Add(l.delay)
			select {
			case packets <- packet{data: append([]byte(nil), data[:turn]...), due: due}:
			case <-ctx.Done():
				return
			}
			data = data[turn:]
		}
	}
}

func (l *link) deliver(ctx context.Context, packets <-chan packet, to net.Conn, d *direction) {
	for p := range packets {
		if wait := time.Until(p.due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
			}
		}
		d.gate.pass(ctx)
		if l.swallowed.Load() {
			continue
		}
		if _, err := to.Write(p.data); err != nil || ctx.Err() != nil {
			l.reset()
			return
		}
	}
	d.gate.pass(ctx)
	if tcp, ok := to.(*net.TCPConn); ok && !l.swallowed.Load() {
		_ = tcp.CloseWrite()
	}
}

func limitBuffers(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_, _ = tcp.SetReadBuffer(socketBuffer), tcp.SetWriteBuffer(socketBuffer)
	}
}

// abort closes with a reset, which discards what is still buffered.
func abort(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
