package main

import (
	"os/exec"
	"slices"

	"github.com/replagent/replagent/internal/pgtest"
)

// postgresCopy is a first copy beside some peers.
type postgresCopy struct {
	name    string
	shape   postgresShape
	version int
	network network
	rounds  int
	peers   []postgresReplicator
}

func postgresCopyCases() (all []benchCase) {
	// Debian's pgcopydb knows no newer server.
	const old = pgtest.OldestVersion
	orders, peers := ordersShape(2e6), func(peers ...postgresReplicator) []postgresReplicator { return peers }
	copies := []postgresCopy{
		{name: "", shape: orders, rounds: 3, peers: peers(builtIn(), builtInByHand(), barePipes())},
		{name: "-pgcopydb", shape: orders, version: old, rounds: 3, peers: peers(pgcopydb())},
		{name: "-wan", shape: orders, network: wideArea(), rounds: 1, peers: peers(builtIn())},
		{name: "-wan-pgcopydb", shape: orders, version: old, network: wideArea(), rounds: 1, peers: peers(pgcopydb())},
		{name: "-tiny", shape: ordersShape(1000), rounds: 5, peers: peers(builtIn())},
		{name: "-large", shape: ordersShape(20e6), rounds: 1, peers: peers(builtIn())},
	}
	for _, shape := range postgresShapes() {
		copies = append(copies, postgresCopy{name: "-" + shape.name, shape: shape, rounds: 3, peers: peers(builtIn())})
	}
	for _, c := range copies {
		about := c.network.titled("from the first command to a ready replica: " + c.shape.title(c.shape.rows))
		all = append(all, benchCase{name: "postgres-copy" + c.name, about: about, run: c.run})
	}
	return all
}

func (c postgresCopy) run(b *bench) {
	if _, err := exec.LookPath("pgcopydb"); err != nil && c.peers[0].name == pgcopydb().name {
		b.Logf("skipped: pgcopydb is not on PATH")
		return
	}
	measure := func(p *postgresPair) []figure {
		return slices.Concat([]figure{{"ready after, s", p.took.Seconds()}}, p.path.traffic(), p.used)
	}
	for _, rows := range b.counts(c.shape.rows, c.shape.rowBytes) {
		source := b.postgresSource(c.version, c.shape, rows)
		contenders := []contender{replagentOnPostgres().contender(source, c.network, measure)}
		for _, peer := range c.peers {
			contenders = append(contenders, peer.contender(source, c.network, measure))
		}
		b.compare(source.title(c.shape.title(rows)), c.rounds, contenders...)
	}
}
