package scenario

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/cluster"
)

// startManualPair starts two nodes at the default settings.
func (f Failover) startManualPair(t *testing.T) *group {
	t.Helper()
	g := f.newGroup(t, nil)
	g.Start()
	g.b.Await("/replica")
	g.confirm(g.a)
	return g
}

func (f Failover) switchoverOfTwoLosesNothing(t *testing.T) {
	g := f.startManualPair(t)
	for _, turn := range [][2]*cluster.Node{{g.a, g.b}, {g.b, g.a}, {g.a, g.b}} {
		old, next := turn[0], turn[1]
		stop := g.write(old)
		g.awaitReceipt(time.Now(), old)

		promotion := next.Run("promote")
		require.Zero(t, promotion.Code, promotion.Stderr)
		promoted := time.Now()
		// The first attempt may only find that the promotion has ended an old session.
		if g.receipts.add(t.Context(), next, g.ledgers[next]) != nil {
			require.NoError(t, g.receipts.add(t.Context(), next, g.ledgers[next]), "a commit as soon as promote has returned")
		}
		old.Await("/replica")
		stop()

		require.Empty(t, g.receipts.from(old, promoted), "commits on the old primary")
		g.receipts.confirm(old, time.Now())
		g.requireRefusal(old)
		require.Same(t, next, g.converge())
	}

	// Stored state decides, though the settings say the opposite.
	g.a.Stop()
	g.b.Stop()
	g.Start()
	require.Same(t, g.b, g.converge())
	g.requireEpoch(4)
	require.Empty(t, g.a.Logged("copy started"), "copies to the first primary")
	require.Len(t, g.b.Logged("copy started"), 1, "copies to the first standby")
}

func (f Failover) forceReplacesAPrimaryThatIsGone(t *testing.T) {
	g := f.startManualPair(t)
	g.a.Kill()
	g.b.AwaitLogged("primary lost", 1)
	refusal := g.b.Run("promote")
	require.Equal(t, 1, refusal.Code)
	require.Contains(t, refusal.Stderr, "--force")
	require.False(t, g.b.Answers("/primary"))

	// No engine waits for a majority here. This is the loss that --force warns of, so it gets no receipt.
	const stray = "stray"
	_, err := g.ledgers[g.a].Add(t.Context(), stray)
	require.NoError(t, err)
	forced := g.b.Run("promote", "--force")
	require.Zero(t, forced.Code, forced.Stderr)
	require.Contains(t, forced.Stdout, "is lost here")
	g.commit(g.b)

	g.a.Start()
	g.a.Await("/replica")
	require.Same(t, g.b, g.converge())
	require.NotContains(t, g.ledgers[g.b].Entries(), stray)
	require.NotEmpty(t, g.a.Status().SetAside)
	g.requireRefusal(g.a)
}
