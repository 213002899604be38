package postgres_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/cluster"
	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

// group is a cluster whose nodes can change role, each with a server of its own.
type group struct {
	*cluster.Cluster
	t  *testing.T
	db map[*cluster.Node]pgtest.Database
}

func newGroup(t *testing.T, settings harness.Settings) *group {
	return &group{cluster.New(t, settings.With(harness.QuickReconnect())), t, map[*cluster.Node]pgtest.Database{}}
}

// quickAuto is for a test to which a failover more, for a loaded machine, does no harm.
func quickAuto() harness.Settings { return cluster.Auto().With(cluster.Heartbeat(2 * time.Second)) }

func (g *group) add(opts pgtest.Options) *cluster.Node {
	g.t.Helper()
	db := pgtest.Start(g.t, opts).CreateDatabase(g.t)
	return g.addAs(db, db)
}

// addAs adds a node whose agent has another role than the test.
func (g *group) addAs(db, agent pgtest.Database) *cluster.Node {
	n := g.Add(harness.Options{DB: agent.URL(), Env: []string{"PATH=" + db.Server.Programs.SearchPath()}})
	g.db[n] = db
	return n
}

func (g *group) promote(n *cluster.Node) {
	g.t.Helper()
	result := n.Run("promote", "--timeout", harness.Patience.String())
	require.Zero(g.t, result.Code, result.Stderr)
}

// awaitStandby waits until a node follows, with all that the primary has committed.
func (g *group) awaitStandby(n *cluster.Node) {
	g.t.Helper()
	n.Await("/replica")
	n.CatchUp()
}

// requireCopies counts the copies that the nodes have taken between them.
func (g *group) requireCopies(want int) {
	g.t.Helper()
	var copies []harness.Record
	for _, n := range g.Nodes {
		copies = append(copies, n.Logged("copy started")...)
	}
	require.Len(g.t, copies, want, "copies")
}
