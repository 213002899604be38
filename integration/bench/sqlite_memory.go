package main

import (
	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/require"
)

func sqliteMemoryCase() benchCase {
	return benchCase{name: "sqlite-memory", about: "peak resident memory through a copy, a backlog and a large transaction", run: func(b *bench) {
		for _, size := range b.sizes(10 * sqliteOrders().size) {
			template := b.filled(sqliteOrders(), size)
			b.compare(humanize.Bytes(uint64(template.Size())), 1, replagent().contender(template, network{}, measureMemory))
		}
	}}
}

func measureMemory(p *sqlitePair) []figure {
	const commits = 1000
	figures := []figure{
		{"primary after the copy, MB", megabytes(p.sender.PeakMemory())},
		{"standby after the copy, MB", megabytes(p.receiver.PeakMemory())},
	}

	// All of this piles up behind a lock: a transaction that rewrites a tenth
	// of the database, and then many small ones.
	release := p.replica.Block()
	p.source.Shell("UPDATE orders SET cents = cents + 1 WHERE id <= (SELECT max(id) / 10 FROM orders);")
	for n := 1; n <= commits; n++ {
		require.NoError(p.t, p.source.Write(p.t.Context(), n))
	}
	release()
	p.awaitAnswer("SELECT n FROM newest", commits)

	return append(figures,
		figure{"primary after the backlog, MB", megabytes(p.sender.PeakMemory())},
		figure{"standby after the backlog, MB", megabytes(p.receiver.PeakMemory())})
}
