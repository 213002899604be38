package proxy

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/replagent/replagent/integration/harness"
)

// Gateway is one host's way out, given to it as HTTPS_PROXY. A node advertises
// one address to all others, so only their gateways can tell who is calling.
// It reaches nothing but the proxies that it has been given.
type Gateway struct {
	server *httptest.Server
	links  sync.WaitGroup

	mu     sync.Mutex
	routes map[string]*Proxy
}

// StartGateway runs a gateway with no routes until the test ends.
func StartGateway(t harness.T) *Gateway {
	ctx, cancel := context.WithCancel(context.Background())
	g := &Gateway{routes: map[string]*Proxy{}}
	g.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.connect(ctx, w, r) }))
	t.Cleanup(func() {
		cancel()
		g.server.Close()
		g.links.Wait()
	})
	return g
}

// Env returns the variables that send a process through the gateway.
func (g *Gateway) Env() []string {
	return []string{"HTTPS_PROXY=" + g.server.URL, "NO_PROXY=", "no_proxy="}
}

// Route sends connections for a host and port through a proxy.
func (g *Gateway) Route(address string, through *Proxy) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.routes[address] = through
}

func (g *Gateway) connect(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	g.links.Add(1)
	defer g.links.Done()
	g.mu.Lock()
	through := g.routes[r.Host]
	g.mu.Unlock()
	if through == nil || r.Method != http.MethodConnect {
		http.Error(w, "no route", http.StatusBadGateway)
		return
	}
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n") // serve notices a client that has gone
	through.serve(ctx, client)
}
