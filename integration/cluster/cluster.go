package cluster

import (
	"slices"
	"time"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/proxy"
	"github.com/replagent/replagent/replication"
)

// Cluster is a set of nodes with one token. Only the test's goroutine may add to it.
type Cluster struct {
	// Nodes are in the order of Add. The first is the first primary.
	Nodes []*Node

	t        harness.T
	token    string
	settings harness.Settings
	links    map[route]*proxy.Proxy
}

// Auto is the settings of a voter under automatic failover.
func Auto() harness.Settings { return harness.Settings{"ha.failover": "auto", "ha.voter": "true"} }

// Heartbeat is the settings for a timeout of five intervals, as at the defaults.
func Heartbeat(timeout time.Duration) harness.Settings {
	return harness.Settings{"heartbeat.timeout": timeout.String(), "heartbeat.interval": (timeout / 5).String()}
}

// New returns a cluster with no nodes. Those that are added share the settings.
func New(t harness.T, settings harness.Settings) *Cluster {
	return &Cluster{t: t, token: replication.NewToken().Reveal(), settings: settings, links: map[route]*proxy.Proxy{}}
}

// Add prepares a node, which is a witness if it has no database. Nodes are
// named a, b, c and so on, and all but the first follow the first.
func (c *Cluster) Add(opts harness.Options) *Node {
	c.t.Helper()
	if opts.Name == "" {
		opts.Name = string(rune('a' + len(c.Nodes)))
	}
	n := &Node{Name: opts.Name, HTTP: harness.ReserveAddr(c.t), t: c.t, gateway: proxy.StartGateway(c.t)}
	own := harness.Settings{"advertise": n.URL(), "http": n.HTTP}
	if len(c.Nodes) > 0 {
		own["follow"] = c.Nodes[0].URL()
	}
	if opts.DB == "" {
		own["ha.witness"] = "true"
	}
	opts.Settings, opts.Env = c.settings.With(own).With(opts.Settings), append(n.gateway.Env(), opts.Env...)
	n.Agent = harness.NewMember(c.t, c.token, opts)
	c.Nodes = append(c.Nodes, n)
	c.connect(n)
	return n
}

// Start starts each node that is not running, and returns at once.
func (c *Cluster) Start() {
	c.t.Helper()
	for _, n := range c.Nodes {
		if !n.Up() {
			n.Start()
		}
	}
}

// AwaitArmed waits until every node is ready and knows that failover is
// armed, with every vote for the primary, and returns the primary.
func (c *Cluster) AwaitArmed() *Node {
	c.t.Helper()
	voters := 0
	for _, n := range c.Nodes {
		if n.Options.Settings["ha.voter"] == "true" {
			voters++
		}
	}
	for _, n := range c.Nodes {
		n.Await("/readyz")
		n.AwaitStatus("armed failover", func(s replication.Status) bool {
			content := slices.DeleteFunc(slices.Clone(s.Members), func(m replication.MemberStatus) bool { return !m.Voter || m.Suspecting })
			return s.Ready && s.Failover.Armed && len(content) == voters
		})
	}
	return c.Primary()
}

// Primary waits for a node that takes writes, other than those given.
func (c *Cluster) Primary(not ...*Node) (primary *Node) {
	c.t.Helper()
	harness.Until(c.t, "a node that takes writes", func() bool {
		for _, primary = range c.Others(not...) {
			if primary.Answers("/primary") {
				return true
			}
		}
		return false
	})
	return primary
}

// Others returns all nodes but those given.
func (c *Cluster) Others(not ...*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return slices.Contains(not, n) })
}
