package cluster

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/proxy"
)

// Node is an agent in a cluster.
type Node struct {
	*harness.Agent
	Name string
	// HTTP is where it serves health checks.
	HTTP string

	t       harness.T
	gateway *proxy.Gateway
	frozen  atomic.Bool
}

// URL is how the other nodes reach it. Only their gateways know the name.
func (n *Node) URL() string { return "wss://" + n.address() }

func (n *Node) address() string { return n.Name + ".invalid:7400" }

// Up reports whether it has a process, frozen or not.
func (n *Node) Up() bool { return n.Process != nil && n.Running() }

// Freeze sends SIGSTOP, and returns once every thread stands still.
func (n *Node) Freeze() {
	n.t.Helper()
	n.frozen.Store(true)
	n.Agent.Freeze()
}

// Thaw sends SIGCONT.
func (n *Node) Thaw() {
	n.t.Helper()
	n.Agent.Thaw()
	n.frozen.Store(false)
}

// Start starts a new process and returns at once.
func (n *Node) Start() {
	n.t.Helper()
	n.Agent.Start()
	n.frozen.Store(false)
}

// Answers reports whether a health check, such as /primary, gives 200 now. Any
// goroutine may call it.
func (n *Node) Answers(path string) bool {
	if n.frozen.Load() {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.HTTP+path, nil)
	if err != nil {
		return false
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// Await waits for a health check to give 200, and fails at once if the agent exits.
func (n *Node) Await(path string) {
	n.t.Helper()
	harness.Until(n.t, path+" of "+n.Name, func() bool {
		require.True(n.t, n.Up(), "%s has exited", n.Name)
		return n.Answers(path)
	})
}
