package scenario

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/testrun"
)

func (f Failover) quietClusterHasNoEvents(t *testing.T) {
	watched := testrun.Size(3*heartbeatTimeout, time.Minute)
	g := f.startTrio(t)
	began := time.Now()
	quiet := func() { g.requireNoEvents(g.Nodes...) }

	before := g.heartbeats()
	harness.Throughout(t, watched/2, quiet)
	after := g.heartbeats()
	intervals := int64(time.Since(began) / heartbeatInterval)
	for name := range after {
		nops := after[name] - before[name]
		t.Logf("%s got %d NOPs in %d idle intervals", name, nops, intervals)
		require.Positive(t, nops)
		require.LessOrEqual(t, nops, intervals+1)
	}

	// A client that the machine holds up for an interval earns a NOP, so one clean span is enough.
	stop := g.write(g.a)
	harness.Retry(t, "five intervals of traffic without a NOP", func() error {
		before := g.heartbeats()
		harness.Throughout(t, 5*heartbeatInterval, quiet)
		if after := g.heartbeats(); after[g.b.Name] != before[g.b.Name] || after[g.c.Name] != before[g.c.Name] {
			return fmt.Errorf("the counts went from %v to %v", before, after)
		}
		return nil
	})
	stop()

	harness.Throughout(t, watched-time.Since(began), quiet)
	g.converge()
	g.requireEpoch(1)
}

// heartbeats returns how many NOPs the first primary has sent to each standby.
func (g *group) heartbeats() map[string]int64 {
	counts := map[string]int64{}
	for _, standby := range g.a.Status().Standbys {
		counts[standby.Name] = standby.Heartbeats
	}
	require.Len(g.t, counts, len(g.Nodes)-1)
	return counts
}

func (f Failover) standbyThatIsCutOffCausesNoFailover(t *testing.T) {
	g := f.startTrio(t)
	stop := g.write(g.Nodes...)
	for _, cut := range []func(){
		func() { g.Block(g.b, g.a) },
		func() { g.Block(g.a, g.b) },
		func() { g.Isolate(g.b) },
	} {
		cut()
		harness.Throughout(t, heartbeatTimeout+2*heartbeatInterval, func() { g.requireNoEvents(g.a, g.c) })
		g.awaitReceipt(time.Now(), g.a)
		g.Heal()
		g.AwaitArmed()
	}
	stop()

	require.NotEmpty(t, g.b.Logged("primary lost"), "the cuts went unnoticed")
	require.Empty(t, g.receipts.where(func(r receipt) bool { return r.node != g.a }), "commits on a standby")
	g.converge()
	g.requireNoEvents(g.a, g.c)
	g.requireEpoch(1)
}
