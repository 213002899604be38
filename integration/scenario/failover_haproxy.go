package scenario

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/cluster"
	"github.com/replagent/replagent/integration/harness"
)

// haproxyProgram is where Debian puts it, which is not on an ordinary user's PATH.
const haproxyProgram = "/usr/sbin/haproxy"

func (f Failover) haproxyFollowsThePrimary(t *testing.T) {
	if _, err := os.Stat(haproxyProgram); err != nil {
		t.Skipf("HAProxy is not installed: %v", err)
	}
	g := f.startTrio(t)
	writes, reads := g.startHAProxy()
	g.awaitRouting(writes, g.a)
	g.awaitRouting(reads, g.b, g.c)

	// The old primary's database stays up, so only the health check can turn clients away.
	g.a.Kill()
	winner := g.Primary()
	g.awaitRouting(writes, winner)
	g.awaitRouting(reads, g.Others(g.a, winner)...)

	g.a.Start()
	g.awaitRouting(reads, g.Others(winner)...)
	g.awaitRouting(writes, winner)
}

// startHAProxy runs the example, with nothing changed but its addresses.
func (g *group) startHAProxy() (writes, reads string) {
	example, err := os.ReadFile(filepath.Join(harness.Root(g.t), "deploy", "haproxy.cfg"))
	require.NoError(g.t, err)
	writes, reads = harness.ReserveAddr(g.t), harness.ReserveAddr(g.t)
	changes := []string{"bind :5000", "bind " + writes, "bind :5001", "bind " + reads}
	for i, n := range g.Nodes {
		_, port, err := net.SplitHostPort(n.HTTP)
		require.NoError(g.t, err)
		changes = append(changes, fmt.Sprintf("10.0.0.%d:5432", i+1), g.ledgers[n].Serve()+" port "+port)
	}
	settings := strings.NewReplacer(changes...).Replace(string(example))
	for _, line := range regexp.MustCompile(`(?m)^\s*(bind|server) .*`).FindAllString(settings, -1) {
		require.Contains(g.t, line, " 127.0.0.1:", "the example has an address that this test does not know")
	}
	path := filepath.Join(harness.Dir(g.t), "haproxy.cfg")
	require.NoError(g.t, os.WriteFile(path, []byte(settings), 0o600))

	haproxy := harness.Spawn(g.t, exec.Command(haproxyProgram, "-db", "-f", path))
	harness.Until(g.t, "HAProxy to listen", func() bool {
		require.True(g.t, haproxy.Running(), haproxy.Stderr())
		return harness.Listening(g.t, reads)
	})
	return writes, reads
}

// awaitRouting waits until clients of an address reach each of some nodes, and no other.
func (g *group) awaitRouting(address string, want ...*cluster.Node) {
	g.t.Helper()
	harness.Retry(g.t, "HAProxy to follow the roles", func() error {
		for _, n := range want {
			if !g.reaches(address, n) {
				return fmt.Errorf("no client reaches %s", n.Name)
			}
		}
		for _, n := range g.Others(want...) {
			if g.reaches(address, n) {
				return fmt.Errorf("a client reaches %s", n.Name)
			}
		}
		return nil
	})
}

// reaches connects often enough for the balancer to try every node.
func (g *group) reaches(address string, n *cluster.Node) bool {
	ctx, cancel := context.WithTimeout(g.t.Context(), harness.Patience)
	defer cancel()
	for range 2 * len(g.Nodes) {
		if g.ledgers[n].ServedAt(ctx, address) {
			return true
		}
	}
	return false
}
