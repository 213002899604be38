package integration

import (
	"bytes"
	"context"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/scenario"
)

// tap records what a proxy that ends TLS gets to see.
type tap struct {
	mu   sync.Mutex
	seen bytes.Buffer
}

func (t *tap) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.seen.Write(b)
}

func (t *tap) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.seen.String()
}

type tappedConn struct {
	net.Conn
	tap *tap
}

func (c tappedConn) Read(b []byte) (int, error) { return io.TeeReader(c.Conn, c.tap).Read(b) }

func (c tappedConn) Write(b []byte) (int, error) { return io.MultiWriter(c.tap, c.Conn).Write(b) }

// startTLSProxy ends TLS in front of a plain listener, with a certificate of its own.
func startTLSProxy(t *testing.T, target string) (addr, caFile string, traffic *tap) {
	traffic = &tap{}
	quiet := log.New(io.Discard, "", 0)
	reverse := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: target})
	reverse.ErrorLog = quiet
	reverse.Transport = &http.Transport{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return tappedConn{Conn: conn, tap: traffic}, err
	}}
	server := httptest.NewUnstartedServer(reverse)
	server.Config.ErrorLog = quiet
	server.StartTLS()
	t.Cleanup(server.Close)

	caFile = filepath.Join(harness.Dir(t), "ca.pem")
	require.NoError(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return server.Listener.Addr().String(), caFile, traffic
}

func TestTokenHoldsBehindAProxyThatEndsTLS(t *testing.T) {
	t.Parallel()
	settings := harness.QuickReconnect().With(harness.Settings{"tls.mode": "proxy", "log.level": "debug"})
	p := sqliteEngine().NewPair(t, scenario.Small, harness.Options{Settings: settings})
	addr, caFile, traffic := startTLSProxy(t, p.Primary.Addr)
	p.Link.Retarget(addr)
	p.Standby.Options.Settings = settings.With(harness.Settings{
		"tls.ca_file": strconv.Quote(caFile), "follow": "wss://" + p.Link.Addr() + "/under/a/prefix",
	})

	requireWrongTokenGetsNothing(t, p)

	// Frames from the standby are masked, so this covers its headers and all that the primary sends.
	require.Contains(t, traffic.String(), "GET /under/a/prefix")
	require.NotContains(t, traffic.String(), p.Primary.Token())
}
