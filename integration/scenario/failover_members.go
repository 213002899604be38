package scenario

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/integration/cluster"
	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/replication"
)

func (f Failover) wipedFirstNodeNeverLeads(t *testing.T) {
	g := f.startTrio(t)
	empty := f.New(t)
	empty.Create()
	g.a.Kill()
	require.NoError(t, os.RemoveAll(g.a.DataDir))
	g.ledgers[g.a], g.a.Options.DB = empty, empty.Address()
	g.a.Start()

	harness.Until(t, "another node to take over", func() bool {
		require.False(t, g.a.Answers("/primary"), "the empty database draws clients")
		return g.b.Answers("/primary") || g.c.Answers("/primary")
	})
	winner := g.Primary(g.a)
	g.confirm(winner)
	g.a.AwaitStatus("the way to rejoin", func(s replication.Status) bool { return strings.Contains(s.LastError, "--overwrite") })
	require.False(t, g.a.Answers("/primary"), "the empty database draws clients")

	g.a.Stop()
	g.a.Options.Args = []string{"--follow", winner.URL(), "--overwrite"}
	g.a.Start()
	g.AwaitArmed()
	require.Same(t, winner, g.converge())
	g.awaitMembers(winner, g.Nodes...)
}

func (f Failover) removedMemberJoinsAgain(t *testing.T) {
	g := f.startTrio(t)
	removal := g.a.Run("remove", g.c.Name)
	require.Zero(t, removal.Code, removal.Stderr)
	require.Contains(t, g.c.Wait().Stderr, "was removed")
	g.awaitMembers(g.a, g.a, g.b)
	g.confirm(g.a)

	g.c.Start()
	g.AwaitArmed()
	g.awaitMembers(g.a, g.Nodes...)

	// With a vote left over from its former self, it would be a majority alone.
	g.b.Stop()
	g.a.Kill()
	harness.Throughout(t, heartbeatTimeout+takeoverTime, func() { require.NotContains(t, roles(g.c), ha.RolePrimary) })
	require.EqualValues(t, 1, g.c.Status().Epoch)
	g.b.Start()
	g.confirm(g.Primary(g.a))
	g.a.Start()
	g.converge()
}

// awaitMembers waits until a primary lists just some nodes, each once, as its
// members and its standbys.
func (g *group) awaitMembers(primary *cluster.Node, want ...*cluster.Node) {
	g.t.Helper()
	status := primary.AwaitStatus("the members", func(s replication.Status) bool {
		return len(s.Members) == len(want) && len(s.Standbys) == len(want)-1
	})
	var names, members []string
	linked := []string{primary.Name}
	for i, n := range want {
		names, members = append(names, n.Name), append(members, status.Members[i].Name)
	}
	for _, standby := range status.Standbys {
		linked = append(linked, standby.Name)
	}
	require.ElementsMatch(g.t, names, members)
	require.ElementsMatch(g.t, names, linked)
}

func (f Failover) witnessCompletesACluster(t *testing.T) {
	g := f.newGroup(t, cluster.Auto())
	g.a.Start()
	g.a.Await("/readyz")
	require.False(t, g.a.Answers("/primary"), "a lone node draws clients")
	g.b.Start()
	g.b.Await("/replica")
	g.a.Await("/primary")
	g.a.AwaitStatus("why failover is not armed", func(s replication.Status) bool {
		return !s.Failover.Armed && strings.Contains(s.Failover.Detail, "2 of 3")
	})

	witness := g.Add(harness.Options{})
	witness.Start()
	g.AwaitArmed()
	require.Equal(t, ha.RoleWitness, witness.Status().Role)
	require.False(t, witness.Answers("/replica"), "a witness draws readers")
	require.Equal(t, 1, witness.Run("promote").Code)

	// Only the witness can pass this commit on.
	g.b.Stop()
	g.commit(g.a)
	g.a.AwaitStandbys(0)
	witness.AwaitStatus("the commit", func(s replication.Status) bool { return s.Position == g.a.Status().Position })
	g.receipts.confirm(g.a, time.Now())
	g.a.Kill()
	g.b.Start()
	require.Same(t, g.b, g.Primary())
	g.commit(g.b)
	g.a.Start()
	require.Same(t, g.b, g.converge())
	require.Len(t, g.b.Logged("copy started"), 1)
}
