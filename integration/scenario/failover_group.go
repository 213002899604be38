package scenario

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/integration/cluster"
	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
)

// The default heartbeat. With a shorter one, a loaded machine would look like a fault.
const (
	heartbeatInterval = time.Second
	heartbeatTimeout  = 5 * time.Second
)

// group is a cluster with its databases and their clients.
type group struct {
	*cluster.Cluster
	// a is the first primary.
	a, b, c  *cluster.Node
	ledgers  map[*cluster.Node]Ledger
	receipts receipts

	t      *testing.T
	engine Failover
}

// newGroup prepares two nodes, and starts neither.
func (f Failover) newGroup(t *testing.T, settings harness.Settings) *group {
	g := &group{Cluster: cluster.New(t, settings), ledgers: map[*cluster.Node]Ledger{}, t: t, engine: f}
	g.a, g.b = g.addDatabase(), g.addDatabase()
	g.ledgers[g.a].Create()
	return g
}

// startTrio starts three voters at once, and has the first confirm an entry.
func (f Failover) startTrio(t *testing.T) *group {
	t.Helper()
	g := f.newGroup(t, cluster.Auto())
	g.c = g.addDatabase()
	g.Start()
	require.Equal(t, g.a.Name, g.AwaitArmed().Name, "the first primary")
	g.confirm(g.a)
	return g
}

func (g *group) addDatabase() *cluster.Node {
	db := g.engine.New(g.t)
	n := g.Add(harness.Options{DB: db.Address()})
	g.ledgers[n] = db
	return n
}

// converge requires that a running cluster whose clients have stopped ends up
// with equal databases that have lost nothing unannounced. It returns the primary.
func (g *group) converge() *cluster.Node {
	g.t.Helper()
	primary := g.Primary()
	g.commit(primary)
	for _, n := range g.Others(primary) {
		if db := g.ledgers[n]; db != nil {
			n.AwaitStatus("a ready standby", func(s replication.Status) bool { return s.Ready && s.Primary == primary.Name })
			n.CatchUp()
			require.Equal(g.t, g.ledgers[primary].Fingerprint(), db.Fingerprint(), "%s differs from %s", n.Name, primary.Name)
		}
	}

	kept := g.ledgers[primary].Entries()
	require.Len(g.t, slices.Compact(slices.Sorted(maps.Values(kept))), len(kept), "a key was used twice: %v", kept)
	aside := map[*cluster.Node]Entries{}
	for _, r := range g.receipts.where(func(r receipt) bool { return kept[r.note] != r.key }) {
		require.False(g.t, r.confirmed || g.engine.commitsByMajority(), "the acknowledged entry %s is lost", r.note)
		if aside[r.node] == nil {
			aside[r.node] = g.setAside(r.node)
		}
		require.Equal(g.t, r.key, aside[r.node][r.note], "the acknowledged entry %s is neither kept nor set aside", r.note)
	}
	return primary
}

func (g *group) setAside(n *cluster.Node) Entries {
	entries := Entries{}
	for _, aside := range n.Status().SetAside {
		maps.Copy(entries, g.engine.ReadAside(g.t, aside.Path))
	}
	return entries
}

func (g *group) requireEpoch(want stream.Epoch) {
	g.t.Helper()
	for _, n := range g.Nodes {
		require.Equal(g.t, want, n.Status().Epoch, "the epoch on %s", n.Name)
	}
}

// requireNoEvents requires that some nodes have never doubted their primary or their role.
func (g *group) requireNoEvents(nodes ...*cluster.Node) {
	g.t.Helper()
	for _, n := range nodes {
		require.Empty(g.t, n.Logged("primary lost"), "on %s", n.Name)
		require.Empty(g.t, roles(n), "the changes of role on %s", n.Name)
	}
}

// requireOneFailover requires that the first primary of a trio was given up
// once by each standby, and that neither needed a new copy.
func (g *group) requireOneFailover(winner *cluster.Node) {
	g.t.Helper()
	loser := g.Others(g.a, winner)[0]
	require.Equal(g.t, []ha.Role{ha.RoleElecting, ha.RolePrimary}, roles(winner), "the winner's roles")
	require.Equal(g.t, []ha.Role{ha.RoleElecting, ha.RoleStandby}, roles(loser), "the other standby's roles")
	for _, n := range []*cluster.Node{winner, loser} {
		require.Len(g.t, n.Logged("primary lost"), 1, "on %s", n.Name)
		require.Len(g.t, n.Logged("copy started"), 1, "on %s", n.Name)
	}
	require.Empty(g.t, g.receipts.from(loser, time.Time{}), "commits on a standby")
	g.requireEpoch(2)
}

// requireRefusal requires that a node takes no writes and draws no clients.
func (g *group) requireRefusal(n *cluster.Node) {
	g.t.Helper()
	require.False(g.t, n.Answers("/primary"), "/primary on %s", n.Name)
	require.Error(g.t, g.try(n), "a commit on %s", n.Name)
}

// roles returns each role that a node has changed to.
func roles(n *cluster.Node) (changes []ha.Role) {
	for _, record := range n.Logged("role changed") {
		changes = append(changes, ha.Role(record.Text("to")))
	}
	return changes
}
