package proxy

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/replagent/replagent/integration/harness"
)

// Mode is what the proxy does with a connection.
type Mode int

// The modes.
const (
	// Forward relays new connections.
	Forward Mode = iota
	// Drop accepts new connections and closes them at once.
	Drop
	// Hang accepts new connections and never answers.
	Hang
	// BlackHole is Hang, and also swallows all traffic on open connections,
	// their close included. Like a lost NAT entry, it is final for those.
	BlackHole
)

// Proxy relays connections to a target. It is safe for concurrent use.
type Proxy struct {
	listener net.Listener
	down, up direction
	delay    atomic.Int64
	accepted atomic.Int64
	workers  sync.WaitGroup

	mu       sync.Mutex
	target   string
	mode     Mode
	links    map[*link]struct{}
	schedule schedule
	cuts     int
}

type schedule struct {
	next, step int64
	left       int
	action     func()
}

// direction is what all connections share of one direction.
type direction struct {
	bytes     atomic.Int64
	bandwidth *rate.Limiter
	gate      gate
}

// Start runs a proxy to a host and port until the test ends.
func Start(t harness.T, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &Proxy{listener: listener, target: target, links: map[*link]struct{}{}}
	p.down.bandwidth, p.up.bandwidth = rate.NewLimiter(rate.Inf, 0), rate.NewLimiter(rate.Inf, 0)
	ctx, cancel := context.WithCancel(context.Background())
	p.workers.Go(func() { p.accept(ctx) })
	t.Cleanup(func() {
		cancel()
		_ = listener.Close()
		p.workers.Wait()
	})
	return p
}

// Addr returns the host and port to dial.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Downstream returns the bytes taken from the target, delivered or not.
func (p *Proxy) Downstream() int64 { return p.down.bytes.Load() }

// Bytes returns the bytes taken in both directions.
func (p *Proxy) Bytes() int64 { return p.down.bytes.Load() + p.up.bytes.Load() }

// Accepted returns the number of connections so far.
func (p *Proxy) Accepted() int { return int(p.accepted.Load()) }

// Retarget sends new connections elsewhere.
func (p *Proxy) Retarget(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// SetMode changes what happens to connections.
func (p *Proxy) SetMode(mode Mode) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mode = mode
	if mode == BlackHole {
		for l := range p.links {
			l.swallowed.Store(true)
		}
	}
}

// Throttle makes all connections share so many bytes a second in each
// direction. Zero lifts the limit.
func (p *Proxy) Throttle(bytesPerSecond int) {
	limit := rate.Limit(bytesPerSecond)
	if bytesPerSecond == 0 {
		limit = rate.Inf
	}
	for _, d := range []*direction{&p.down, &p.up} {
		d.bandwidth.SetBurst(max(packetSize, bytesPerSecond/turnsPerSecond))
		d.bandwidth.SetLimit(limit)
	}
}

// Delay adds half of roundTrip to each direction of new connections.
func (p *Proxy) Delay(roundTrip time.Duration) { p.delay.Store(int64(roundTrip / 2)) }

// HoldDownstream keeps back all that the target sends, its close included, or
// lets it go on. To TCP, that is what a loss of packets looks like.
func (p *Proxy) HoldDownstream(held bool) { p.down.gate.set(held) }

// HoldUpstream is HoldDownstream for what is sent to the target.
func (p *Proxy) HoldUpstream(held bool) { p.up.gate.set(held) }

// Cut resets every open connection.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cuts++
	for l := range p.links {
		l.reset()
	}
}

// CutEvery cuts each time so many more bytes have gone downstream, up to a
// number of times.
func (p *Proxy) CutEvery(bytes int64, times int) { p.Every(bytes, times, p.Cut) }

// Every calls action each time so many more bytes have gone downstream, up to
// a number of times, in place of any earlier schedule. The connection that
// crossed the mark waits for it, so it strikes at the same point on any machine.
func (p *Proxy) Every(bytes int64, times int, action func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.schedule = schedule{next: p.Downstream() + bytes, step: bytes, left: times, action: action}
}

// Cuts returns the number of cuts so far.
func (p *Proxy) Cuts() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cuts
}

func (p *Proxy) actIfDue() {
	p.mu.Lock()
	s := p.schedule
	due := s.left > 0 && p.Downstream() >= s.next
	if due {
		p.schedule.left--
		p.schedule.next = p.Downstream() + s.step
	}
	p.mu.Unlock()
	if due {
		s.action()
	}
}

func (p *Proxy) accept(ctx context.Context) {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.workers.Go(func() { p.serve(ctx, client) })
	}
}

func (p *Proxy) serve(ctx context.Context, client net.Conn) {
	p.accepted.Add(1)
	ctx, reset := context.WithCancel(ctx)
	defer reset()
	l := &link{proxy: p, reset: reset, delay: time.Duration(p.delay.Load())}

	p.mu.Lock()
	mode, target := p.mode, p.target
	p.links[l] = struct{}{}
	p.mu.Unlock()

	switch mode {
	case Forward:
		l.relay(ctx, client, target)
	case Hang, BlackHole:
		hang(ctx, client)
	case Drop:
	}
	_ = client.Close()

	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}
