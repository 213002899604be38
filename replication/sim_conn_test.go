package replication_test

import (
	"context"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/replagent/replagent/internal/enginetest"
)

// simConn throws the dice before each write, which is one frame or one ping.
type simConn struct {
	*enginetest.Conn
	agent  *simAgent
	served bool
	muted  atomic.Bool
	open   context.Context
	close  context.CancelFunc
}

func (a *simAgent) wrap(conn net.Conn, served bool) net.Conn {
	c := &simConn{Conn: conn.(*enginetest.Conn), agent: a, served: served}
	c.open, c.close = context.WithCancel(context.Background())
	a.mu.Lock()
	defer a.mu.Unlock()
	a.conns = append(a.conns, c)
	return c
}

func (a *simAgent) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := a.network.Dialer(a.name)(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return a.wrap(conn, false), nil
}

type simListener struct {
	net.Listener
	agent *simAgent
}

func (l simListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.agent.wrap(conn, true), nil
}

func (c *simConn) Write(p []byte) (int, error) {
	where := "a dialer's frame"
	if c.served {
		where = "a listener's frame"
	}
	switch f, random := c.agent.strike(atFrame, where); f {
	case faultCut:
		if _, err := c.Conn.Write(p[:random.IntN(len(p)+1)]); err == nil && random.IntN(2) == 0 {
			_ = c.Conn.Close() // the peer reads up to the cut
		} else {
			c.Cut()
		}
		return 0, net.ErrClosed
	case faultBlackHole:
		if c.Lose(); random.IntN(2) == 0 {
			c.Peer().Lose()
		}
	case faultMute:
		c.muted.Store(c.served)
	case faultDamage:
		p = slices.Clone(p)
		p[random.IntN(1+random.IntN(len(p)))] ^= 1 << random.IntN(8)
		return c.pass(p)
	case faultDelay:
		_ = sleep(c.open, between(random, time.Millisecond, maxDowntime)) // if it is closed, the write fails
	}
	return c.pass(p)
}

func (c *simConn) pass(p []byte) (int, error) {
	const opcode = 0x0f
	if c.agent.crashed.Load() || (c.muted.Load() && p[0]&opcode < websocket.PingMessage) {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *simConn) Close() error {
	c.close()
	return c.Conn.Close()
}
