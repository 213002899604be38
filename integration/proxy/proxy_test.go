package proxy

import (
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
)

// These tests show that the faults are real, since a proxy that failed to
// hurt would let every scenario pass.

func startEcho(t *testing.T) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return Start(t, listener.Addr().String())
}

func dial(t *testing.T, p *Proxy) net.Conn {
	conn, err := net.Dial("tcp", p.Addr())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func echo(conn net.Conn, size int, limit time.Duration) error {
	if err := conn.SetDeadline(time.Now().Add(limit)); err != nil {
		return err
	}
	if _, err := conn.Write(make([]byte, size)); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, make([]byte, size))
	return err
}

func TestCountsBytesAndCutsOnSchedule(t *testing.T) {
	p := startEcho(t)
	p.CutEvery(1001, 1)
	conn := dial(t, p)
	require.NoError(t, echo(conn, 1000, harness.Patience))
	require.EqualValues(t, 1000, p.Downstream())
	require.EqualValues(t, 2000, p.Bytes())

	_ = echo(conn, 1, harness.Patience) // This byte races with the cut that it causes.
	harness.Until(t, "the cut to be felt", func() bool { return echo(conn, 1, harness.Patience) != nil })
	require.NoError(t, echo(dial(t, p), 5000, harness.Patience))
	require.Equal(t, 1, p.Cuts())
}

func TestBlackHoleIsFinalForOpenConnections(t *testing.T) {
	p := startEcho(t)
	conn := dial(t, p)
	require.NoError(t, echo(conn, 1, harness.Patience))
	p.SetMode(BlackHole)
	require.ErrorIs(t, echo(dial(t, p), 1, 100*time.Millisecond), os.ErrDeadlineExceeded)
	p.SetMode(Forward)
	require.ErrorIs(t, echo(conn, 1, 100*time.Millisecond), os.ErrDeadlineExceeded)
	require.NoError(t, echo(dial(t, p), 1, harness.Patience))
}

func TestDropClosesAtOnce(t *testing.T) {
	p := startEcho(t)
	p.SetMode(Drop)
	err := echo(dial(t, p), 1, harness.Patience)
	require.Error(t, err)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestConnectionsShareBandwidthAndAreDelayed(t *testing.T) {
	const connections, size, bandwidth, roundTrip = 4, 10_000, 100_000, 200 * time.Millisecond
	p := startEcho(t)
	p.Throttle(bandwidth)
	p.Delay(roundTrip)
	began := time.Now()
	var echoes sync.WaitGroup
	for range connections {
		conn := dial(t, p)
		echoes.Go(func() { assert.NoError(t, echo(conn, size, harness.Patience)) })
	}
	echoes.Wait()
	require.GreaterOrEqual(t, time.Since(began), roundTrip+(connections*size-packetSize)*time.Second/bandwidth)
}
