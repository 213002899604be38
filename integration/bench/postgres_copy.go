package main

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/replagent/replagent/integration/postgres"
	"github.com/replagent/replagent/internal/pgtest"
)

func measureReady(p *postgresPair) []figure {
	return append([]figure{{"ready after, s", p.took.Seconds()}}, p.memory()...)
}

func postgresTitle(server *pgtest.Server, what string) string {
	return fmt.Sprintf("PostgreSQL %d, %s", server.Programs.Version, what)
}

func postgresCopyCase() benchCase {
	return benchCase{name: "postgres-copy", about: "from the first command to a ready replica of one table with 4 indexes", run: func(b *bench) {
		server := postgresServer(b)
		for _, size := range b.sizes(1000*postgres.BytesPerOrder, 2e6*postgres.BytesPerOrder) {
			template := postgresTemplate(b, server, func(db pgtest.Database) { postgres.FillOrders(b, db, size) })
			b.compare(postgresTitle(server, humanize.Comma(size/postgres.BytesPerOrder)+" rows"), 3,
				replagentOnPostgres().contender(template, measureReady),
				builtIn().contender(template, measureReady),
				builtInByHand().contender(template, measureReady))
		}
	}}
}

func postgresTablesCase() benchCase {
	return benchCase{name: "postgres-tables", about: "from the first command to a ready replica of many small tables", run: func(b *bench) {
		server := postgresServer(b)
		template := postgresTemplate(b, server, func(db pgtest.Database) {
			db.Script(b, `SET synchronous_commit = off;
				SELECT format('CREATE TABLE t%1$s(id int PRIMARY KEY, v text);
					INSERT INTO t%1$s SELECT g, md5(g::text) FROM generate_series(1, 100) g', n) FROM generate_series(1, 1000) n \gexec`)
		})
		b.compare(postgresTitle(server, "1,000 tables of 100 rows"), 3,
			replagentOnPostgres().contender(template, measureReady),
			builtIn().contender(template, measureReady))
	}}
}
