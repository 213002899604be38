package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/integration/cluster"
	"github.com/replagent/replagent/integration/harness"
)

// takeoverTime is what a failover may take beyond the heartbeat timeout.
const takeoverTime = 2 * time.Second

func (f Failover) killedPrimaryIsReplacedOnceAndRejoins(t *testing.T) {
	g := f.startTrio(t)
	stop := g.write(g.Nodes...)
	g.awaitReceipt(time.Now(), g.a)
	g.confirm(g.a)

	stalled := harness.WatchStalls()
	g.a.Kill()
	killed := time.Now()
	first := g.awaitReceipt(time.Time{}, g.b, g.c)
	took, excused := first.ended.Sub(killed), stalled()
	t.Logf("%s took a write %s after the kill; meanwhile the machine kept work waiting for %s", first.node.Name, took, excused)
	require.LessOrEqual(t, took-excused, heartbeatTimeout+takeoverTime)
	stop()
	g.requireAgentlessCommits(g.receipts.from(g.a, killed))

	g.ledgers[g.a].Reboot()
	g.a.Start()
	harness.Until(t, "the old primary to rejoin", func() bool {
		require.False(t, g.a.Answers("/primary"), "the old primary draws clients")
		return g.a.Answers("/replica")
	})
	g.requireRefusal(g.a)
	require.Same(t, first.node, g.converge())
	g.requireOneFailover(first.node)
}

// requireAgentlessCommits judges what a primary acknowledged while its agent
// could not act. If there may be any, converge looks for them among what was set aside.
func (g *group) requireAgentlessCommits(acknowledged []receipt) {
	g.t.Helper()
	if g.engine.commitsByMajority() {
		require.Empty(g.t, acknowledged, "commits acknowledged without an agent")
	} else {
		require.NotEmpty(g.t, acknowledged, "the application was held up by its agent")
	}
}

func (f Failover) onlyALongFreezeCausesAFailover(t *testing.T) {
	g := f.startTrio(t)
	stop := g.write(g.Nodes...)
	g.a.Freeze()
	time.Sleep(heartbeatInterval)
	g.a.Thaw()
	harness.Throughout(t, heartbeatTimeout+heartbeatInterval, func() { g.requireNoEvents(g.Nodes...) })
	g.confirm(g.a)

	g.a.Freeze()
	frozen := time.Now()
	time.Sleep(heartbeatTimeout + 500*time.Millisecond)
	g.a.Thaw()
	winner := g.awaitReceipt(time.Time{}, g.b, g.c).node
	g.a.Await("/replica")
	stop()
	g.requireAgentlessCommits(g.receipts.from(g.a, frozen))

	g.requireRefusal(g.a)
	require.Same(t, winner, g.converge())
	g.requireOneFailover(winner)
	require.Equal(t, []ha.Role{ha.RoleStandby}, roles(g.a))
}

func (f Failover) isolatedPrimaryStopsBeforeAnotherStarts(t *testing.T) {
	g := f.startTrio(t)
	stop := g.write(g.Nodes...)
	g.awaitReceipt(time.Now(), g.a)

	g.Isolate(g.a)
	first := g.awaitReceipt(time.Time{}, g.b, g.c)
	require.False(t, g.a.Answers("/primary"), "two nodes draw clients")
	harness.Throughout(t, heartbeatInterval, func() { g.confirm(first.node) })
	g.Heal()
	g.a.Await("/replica")
	stop()

	require.Empty(t, g.receipts.from(g.a, first.ended), "commits on the old primary after the first on the new")
	require.Same(t, first.node, g.converge())
	g.requireOneFailover(first.node)
}

func (f Failover) primaryWithoutItsDatabaseResigns(t *testing.T) {
	g := f.startTrio(t)
	start := g.ledgers[g.a].Stop()
	winner := g.Primary(g.a)
	g.confirm(winner)
	require.False(t, g.a.Answers("/primary"), "two nodes draw clients")

	start()
	require.Same(t, winner, g.converge())
	g.requireRefusal(g.a)
	g.requireEpoch(2)
}

func (f Failover) writesThatNeverLeftAreNotLostSilently(t *testing.T) {
	g := f.startTrio(t)
	g.b.Stop()
	g.c.Stop()
	alone := time.Now()
	if g.try(g.a) == nil {
		require.Equal(t, 1, g.a.Run("wait", "--standbys", "1", "--timeout", "1s").Code, "wait vouches for a commit that no standby has")
	}
	g.a.Stop()
	if len(g.receipts.from(g.a, alone)) == 0 {
		_ = g.try(g.a) // the lease may have ended before the first attempt
	}
	g.requireAgentlessCommits(g.receipts.from(g.a, alone))

	g.b.Start()
	g.c.Start()
	winner := g.Primary(g.a)
	// Both histories now have one entry after the fork, and of the same size.
	g.confirm(winner)
	g.a.Start()
	g.a.Await("/replica")
	require.Same(t, winner, g.converge())

	harness.Throughout(t, 2*heartbeatInterval, func() {
		require.LessOrEqual(t, len(g.a.Logged("copy started")), 1, "repairs of the old primary")
	})
	require.LessOrEqual(t, len(g.a.Status().SetAside), 1)
	g.requireEpoch(2)
}

func (f Failover) secondFailureConverges(t *testing.T) {
	g := f.startTrio(t)
	g.a.Kill()
	// A winner's first step is to fence its database.
	var winner *cluster.Node
	harness.Until(t, "a promotion to begin", func() bool {
		for _, winner = range g.Others(g.a) {
			if len(winner.Logged("fence changed")) > 0 {
				return true
			}
		}
		return false
	})
	winner.Kill()
	t.Logf("%s was killed after the roles %v", winner.Name, roles(winner))
	g.a.Start()
	third := g.Primary(winner)
	g.confirm(third)

	connections := len(winner.Logged("connected"))
	winner.Start()
	winner.AwaitLogged("connected", connections+1)
	third.Kill()
	winner.Kill()
	g.Start()
	g.AwaitArmed()
	g.converge()
}
