package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/replagent/replagent/internal/pgtest"
)

func postgresBacklogCase() benchCase {
	return benchCase{name: "postgres-backlog", about: "from resuming replication to the end of a pgbench backlog, decoding included", run: func(b *bench) {
		const clients, transactions = 4, 100_000
		measure := func(p *postgresPair) []figure {
			writer, reader := p.source.Connect(p.t), p.replica.Connect(p.t)
			p.pause()
			writer.Run(p.t, "ALTER DATABASE "+p.source.Name+" SET synchronous_commit = off")
			p.source.Output(p.t, "pgbench", "--no-vacuum", "--protocol=prepared", "--random-seed=1", "--jobs=2",
				fmt.Sprint("--client=", clients), fmt.Sprint("--transactions=", transactions/clients))
			writer.Run(p.t, "ALTER DATABASE "+p.source.Name+" RESET synchronous_commit")
			p.setMarker(writer, 1)
			flushWrites(p.t, p.source)

			began := time.Now()
			p.resume()
			p.awaitMarker(reader, 1)
			return append([]figure{{"caught up after, s", time.Since(began).Seconds()}}, p.memory()...)
		}
		server := postgresServer(b)
		template := postgresTemplate(b, server, func(db pgtest.Database) { db.Output(b, "pgbench", "--initialize", "--quiet", "--scale=10") })
		b.compare(postgresTitle(server, humanize.Comma(transactions)+" transactions at scale 10"), 3,
			replagentOnPostgres().contender(template, measure),
			builtIn().contender(template, measure))
	}}
}

func postgresLatencyCase() benchCase {
	return benchCase{name: "postgres-latency", about: "from a commit to a reader seeing it on the replica", run: func(b *bench) {
		span := b.span(10 * time.Second)
		measure := func(p *postgresPair) []figure {
			writer, reader := p.source.Connect(p.t), p.replica.Connect(p.t)
			return timeCommits(span, func(n int) { p.setMarker(writer, n) }, func(n int) { p.awaitMarker(reader, n) })
		}
		server := postgresServer(b)
		template := postgresTemplate(b, server, func(pgtest.Database) {})
		b.compare(postgresTitle(server, fmt.Sprintf("one commit at a time for %s", span)), 3,
			replagentOnPostgres().contender(template, measure),
			builtIn().contender(template, measure))
	}}
}

func postgresTransactionCase() benchCase {
	return benchCase{name: "postgres-transaction", about: "one huge transaction: the time until it is visible, and peak resident memory", run: func(b *bench) {
		const bytesPerRow = 1000
		server := postgresServer(b)
		template := postgresTemplate(b, server, func(db pgtest.Database) { db.Exec(b, "CREATE TABLE t(id int PRIMARY KEY, v text)") })
		for _, size := range b.sizes(2e9) {
			measure := func(p *postgresPair) []figure {
				writer, reader := p.source.Connect(p.t), p.replica.Connect(p.t)
				began := time.Now()
				writer.Run(p.t, fmt.Sprintf("BEGIN; INSERT INTO t SELECT g, repeat(md5(g::text), 31) FROM generate_series(1, %d) g", size/bytesPerRow))
				p.setMarker(writer, 1)
				writer.Run(p.t, "COMMIT")
				committed := time.Now()
				p.awaitMarker(reader, 1)
				return append([]figure{
					{"visible after its start, s", time.Since(began).Seconds()},
					{"visible after its commit, s", time.Since(committed).Seconds()},
				}, p.memory()...)
			}
			b.compare(postgresTitle(server, humanize.Bytes(uint64(size))), 1,
				replagentOnPostgres().contender(template, measure),
				builtIn().contender(template, measure))
		}
	}}
}
