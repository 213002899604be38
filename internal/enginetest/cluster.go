package enginetest

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/replication"
)

// Engine is a replication.Engine that is closed when its node stops.
type Engine interface {
	replication.Engine
	io.Closer
}

// Cluster is nodes on one Network. They are named a, b, c and so on, the first
// founds the cluster, and all stop when the test ends.
type Cluster struct {
	Network *Network
	Members []*Member
	// Patience bounds each wait. At first it is far beyond what a loaded machine needs.
	Patience time.Duration

	t     *testing.T
	token replication.Token
}

// Member is a node that can be stopped and started again.
type Member struct {
	// Node is that of the latest start.
	*replication.Node
	// Database is nil on a witness. It and Options apply from the next start.
	Database Database
	Options  replication.Options

	cluster *Cluster
	cancel  context.CancelFunc // nil while it is stopped
	ended   chan struct{}
	err     error
}

// NewCluster returns a cluster with no members.
func NewCluster(t *testing.T) *Cluster {
	t.Helper()
	return &Cluster{Network: &Network{}, Patience: 2 * time.Minute, t: t, token: replication.NewToken()}
}

// Add prepares a member with the default tuning, and does not start it.
func (c *Cluster) Add(db Database) *Member {
	name := string(rune('a' + len(c.Members)))
	m := &Member{cluster: c, Database: db, Options: replication.Options{
		Name: name, Token: c.token, Dir: c.t.TempDir(), Tuning: replication.DefaultTuning(),
		Logger:    slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("node", name),
		Advertise: URL(name), Dial: c.Network.Dialer(name), TLS: c.token.ServerTLS(), DialTLS: c.token.ClientTLS,
	}}
	if db != nil {
		m.Options.Kind = "test"
	}
	if len(c.Members) > 0 {
		m.Options.Follow = []string{URL("a")}
	}
	c.Members = append(c.Members, m)
	c.t.Cleanup(m.Stop)
	return m
}

// Start starts every member that is stopped.
func (c *Cluster) Start() {
	c.t.Helper()
	for _, m := range c.Members {
		if !m.Running() {
			m.Start()
		}
	}
}

// Running reports whether the member has been started and not stopped.
func (m *Member) Running() bool { return m.cancel != nil }

// Start starts the member.
func (m *Member) Start() {
	t, opts := m.cluster.t, m.Options
	t.Helper()
	closeEngine := func() error { return nil }
	if m.Database != nil {
		engine := m.Database.OpenEngine(opts.Overwrite, opts.Logger)
		opts.Engine, closeEngine = engine, engine.Close
	}
	opts.Listener = m.cluster.Network.Listen(opts.Name[:1])
	node, err := replication.New(opts)
	require.NoError(t, err)

	ctx, cancel := context.WithCancel(context.Background())
	m.Node, m.cancel, m.ended = node, cancel, make(chan struct{})
	go func() {
		defer close(m.ended)
		m.err = errors.Join(node.Run(ctx), closeEngine())
	}()
}

// Stop stops the member, if it runs, and expects no error.
func (m *Member) Stop() {
	m.cluster.t.Helper()
	if m.Running() {
		m.cancel()
		require.NoError(m.cluster.t, m.Failure())
	}
}

// Failure waits for the member to end, and returns why it did.
func (m *Member) Failure() error {
	m.cluster.t.Helper()
	select {
	case <-m.ended:
	case <-time.After(m.cluster.Patience):
		require.FailNow(m.cluster.t, "the node is still running", "%+v", m.Status())
	}
	m.cancel()
	m.cancel = nil
	return m.err
}

// CatchUp returns once the member has all that the primary has committed.
func (m *Member) CatchUp() {
	t := m.cluster.t
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), m.cluster.Patience)
	defer cancel()
	if err := m.Wait(ctx); err != nil {
		require.NoError(t, err, "%+v", m.Status())
	}
}

// Until returns the member's status once it meets a condition.
func (m *Member) Until(condition func(replication.Status) bool) replication.Status {
	m.cluster.t.Helper()
	for deadline := time.Now().Add(m.cluster.Patience); ; time.Sleep(10 * time.Millisecond) {
		status := m.Status()
		if condition(status) {
			return status
		}
		if time.Now().After(deadline) {
			require.FailNow(m.cluster.t, "the node never met the condition", "%+v", status)
		}
	}
}

// Isolate cuts a member off from all others, in both directions.
func (m *Member) Isolate() {
	for _, other := range m.cluster.Members {
		m.cluster.Network.Block(m.Options.Name, other.Options.Name)
		m.cluster.Network.Block(other.Options.Name, m.Options.Name)
	}
}

// Arm starts the members as voters, and returns once failover is armed.
func (c *Cluster) Arm() {
	c.t.Helper()
	for _, m := range c.Members {
		m.Options.Voter, m.Options.AutoFailover = true, true
	}
	c.Start()
	for _, m := range c.Members {
		m.Until(func(s replication.Status) bool {
			return s.Failover.Armed && s.Ready && len(s.Members) == len(c.Members)
		})
	}
}

// Writable waits for a running member, other than those given, to take writes.
func (c *Cluster) Writable(but ...*Member) (primary *Member) {
	c.t.Helper()
	c.Members[0].Until(func(replication.Status) bool {
		for _, m := range c.Members {
			if m.Running() && !slices.Contains(but, m) && m.Status().Writable {
				primary = m
			}
		}
		return primary != nil
	})
	return primary
}
