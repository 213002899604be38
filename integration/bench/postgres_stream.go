package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

func postgresLatencyCase(name string, over network) benchCase {
	return benchCase{name: name, about: over.titled("from a commit to a reader seeing it on the replica"), run: func(b *bench) {
		span := b.span(10 * time.Second)
		measure := func(p *postgresPair) (figures []figure) {
			writer, reader := p.source.Connect(p.t), p.replica.Connect(p.t)
			_, used := p.metered(func() {
				figures = timeCommits(span, func(n int) { p.setMarker(writer, n) }, func(n int) { p.awaitMarker(reader, n) })
			})
			return append(figures, used...)
		}
		shape := ordersShape(1000)
		for _, rows := range b.counts(shape.rows, shape.rowBytes) {
			source := b.postgresSource(0, shape, rows)
			b.compare(source.title(fmt.Sprintf("one commit at a time for %s", span)), 3,
				replagentOnPostgres().contender(source, over, measure),
				builtIn().contender(source, over, measure))
		}
	}}
}

func postgresTransactionCase() benchCase {
	return benchCase{name: "postgres-transaction", about: "one huge transaction: the time until it is visible, and peak resident memory", run: func(b *bench) {
		const bytesPerRow = 1000
		source := b.postgresSource(0, postgresShape{fill: "CREATE TABLE t(id int PRIMARY KEY, v text)"}, 0)
		for _, size := range b.sizes(2e9) {
			measure := func(p *postgresPair) []figure {
				writer, reader := p.source.Connect(p.t), p.replica.Connect(p.t)
				var afterCommit time.Duration
				took, used := p.metered(func() {
					writer.Run(p.t, fmt.Sprintf("BEGIN; INSERT INTO t SELECT g, repeat(md5(g::text), 31) FROM generate_series(1, %d) g", size/bytesPerRow))
					p.setMarker(writer, 1)
					writer.Run(p.t, "COMMIT")
					afterCommit = timed(func() { p.awaitMarker(reader, 1) })
				})
				return append([]figure{{"visible after its start, s", took.Seconds()}, {"visible after its commit, s", afterCommit.Seconds()}}, used...)
			}
			b.compare(source.title(humanize.Bytes(uint64(size))), 1,
				replagentOnPostgres().contender(source, network{}, measure),
				builtIn().contender(source, network{}, measure))
		}
	}}
}
