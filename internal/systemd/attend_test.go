package systemd

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWatchdogIsFedOnlyWhenTheProbeReturns(t *testing.T) {
	address := "@replagent-test-" + rand.Text()
	manager, err := net.ListenPacket("unixgram", address)
	require.NoError(t, err)
	defer manager.Close()
	t.Setenv("NOTIFY_SOCKET", address)
	t.Setenv("WATCHDOG_USEC", "4000")
	t.Setenv("WATCHDOG_PID", "")
	next := func() string {
		message := make([]byte, 64)
		n, _, err := manager.ReadFrom(message)
		require.NoError(t, err)
		return string(message[:n])
	}

	ctx, cancel := context.WithCancel(t.Context())
	entered, release := make(chan struct{}), make(chan struct{})
	go Attend(ctx, func() {
		select {
		case entered <- struct{}{}:
			<-release
		case <-ctx.Done():
		}
	}, slog.New(slog.DiscardHandler))
	require.Equal(t, "READY=1", next())

	// A feed sent while the probe hangs would be ahead of the marker.
	<-entered
	_, err = manager.WriteTo([]byte("marker"), manager.LocalAddr())
	require.NoError(t, err)
	require.Equal(t, "marker", next())
	close(release)
	require.Equal(t, "WATCHDOG=1", next())

	cancel()
	for message := next(); message != "STOPPING=1"; message = next() {
		require.Equal(t, "WATCHDOG=1", message)
	}
}
