package main

import (
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/cluster"
	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
)

func sqliteFailoverCase() benchCase {
	return benchCase{name: "sqlite-failover", about: "from losing the primary's agent to the first write on another node", run: func(b *bench) {
		after := func(signal string, strike func(*cluster.Node)) contender {
			return contender{name: "replagent, " + signal, measure: func(t harness.T) []figure { return measureFailover(t, strike) }}
		}
		b.compare("three nodes, heartbeat.timeout at its default of 5s", 3,
			after("SIGKILL", func(n *cluster.Node) { n.Kill() }),
			after("SIGSTOP", (*cluster.Node).Freeze))
	}}
}

func measureFailover(t harness.T, strike func(*cluster.Node)) []figure {
	c := cluster.New(t, cluster.Auto())
	ledgers := []*sqlitedb.Ledger{sqlitedb.NewLedger(t), sqlitedb.NewLedger(t), sqlitedb.NewLedger(t)}
	ledgers[0].Create()
	for _, ledger := range ledgers {
		c.Add(harness.Options{DB: ledger.Path, Plain: true})
	}
	c.Start()
	primary := c.AwaitArmed()
	time.Sleep(rand.N(time.Second))

	// The timeout runs from the last message, so a commit just before is the worst case.
	_, err := ledgers[0].Add(t.Context(), "before")
	require.NoError(t, err)
	primary.AwaitStandbys(2)
	began := time.Now()
	strike(primary)

	var winner *sqlitedb.Ledger
	spinUntil(t, "a new primary", func() bool {
		for i, n := range c.Nodes[1:] {
			if n.Answers("/primary") {
				winner = ledgers[i+1]
			}
		}
		return winner != nil
	})
	_, err = winner.Add(t.Context(), "after")
	took := time.Since(began)
	require.NoError(t, err)
	require.Len(t, winner.Entries(), 2)
	return []figure{{"first write after, s", took.Seconds()}}
}
