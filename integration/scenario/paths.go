package scenario

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/proxy"
	"github.com/replagent/replagent/replication"
)

// badPathsAreRetriedUntilMended takes one standby, which is never restarted,
// through each way of not reaching its primary.
func (e Engine) badPathsAreRetriedUntilMended(t *testing.T) {
	// The gateway resolves the name, so that no query leaves the machine.
	const name = "primary.invalid:7400"
	p, gateway := e.NewPair(t, Small, harness.Options{Plain: true, Settings: GuardsOutOfReach()}), proxy.StartGateway(t)
	p.Standby.Options.Via, p.Standby.Options.Env = name, gateway.Env()
	p.Standby.Options.Settings = GuardsOutOfReach().With(harness.Settings{"http": harness.ReserveAddr(t)})
	p.Standby.Start()
	p.awaitComplaint("Bad Gateway")
	gateway.Route(name, p.Link)
	p.Converge()

	token, err := replication.ParseToken(p.Primary.Token())
	require.NoError(t, err)
	p.requireRetries(impostor(t, replication.NewToken(), false), "token")
	p.Standby.Retune(harness.Settings{"timeouts.handshake": "200ms"})
	for _, upgrades := range []bool{false, true} {
		p.requireRetries(impostor(t, token, upgrades), "the handshake took over 200ms")
	}
	p.Link.SetMode(proxy.Hang)
	p.requireRetries(p.Primary.Addr, "the handshake took over 200ms")
	p.mendPath()

	p.requireDropsCostNothing()
	p.mendPath()
	p.requireOneCopy()
}

// impostor has the certificate of a token, and never answers a hello. It may not even upgrade.
func impostor(t *testing.T, token replication.Token, upgrades bool) (addr string) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !upgrades {
			<-r.Context().Done()
		} else if link, err := new(websocket.Upgrader).Upgrade(w, r, nil); err == nil {
			_, _ = io.Copy(io.Discard, link.NetConn())
			_ = link.Close()
		}
	}))
	server.Config.ErrorLog, server.TLS = log.New(io.Discard, "", 0), token.ServerTLS()
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.Listener.Addr().String()
}

// requireRetries leads the link to an address, and requires that the standby keeps trying it and says what is wrong.
func (p *Pair) requireRetries(addr, complaint string) {
	p.t.Helper()
	p.Link.Retarget(addr)
	p.Link.Cut()
	p.awaitAttempts(3)
	p.awaitComplaint(complaint)
}

func (p *Pair) awaitAttempts(n int) {
	p.t.Helper()
	want := p.Link.Accepted() + n
	harness.Until(p.t, "more attempts to connect", func() bool { return p.Link.Accepted() >= want })
}

func (p *Pair) awaitComplaint(words string) {
	p.t.Helper()
	p.Standby.AwaitStatus("an error that says "+words, func(s replication.Status) bool {
		return !s.Ready && strings.Contains(s.LastError, words)
	})
}

func (p *Pair) mendPath() {
	p.t.Helper()
	p.Standby.Retune(harness.QuickReconnect().With(harness.Settings{"timeouts.handshake": "10s"}))
	p.Link.Retarget(p.Primary.Addr)
	p.Link.SetMode(proxy.Forward)
	p.App.Commit(1)
	p.awaitArrival()
	p.Standby.AwaitReady()
	p.Converge()
}

// requireDropsCostNothing has every connection closed as soon as it is accepted.
func (p *Pair) requireDropsCostNothing() {
	const rounds, strays = 1000, 20
	before := map[string]float64{"go_goroutines": 0, "process_open_fds": 0}
	for metric := range before {
		before[metric] = p.Standby.Metric(metric)
	}
	p.Standby.Retune(harness.Settings{"reconnect.max": "1s"})
	p.Link.SetMode(proxy.Drop)
	p.Link.Cut()
	harness.Until(p.t, "the backoff to grow past its earlier limit", func() bool {
		failures := p.Standby.Logged("cannot connect")
		return time.Duration(failures[len(failures)-1].Int("retry_in")) > 400*time.Millisecond
	})

	p.Standby.Retune(harness.Settings{"reconnect.initial": "1ms", "reconnect.max": "1ms"})
	p.awaitAttempts(rounds)
	for metric, value := range before {
		require.Less(p.t, p.Standby.Metric(metric), value+strays, metric)
	}
}
