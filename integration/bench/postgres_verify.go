package main

import (
	"time"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/postgres"
	"github.com/replagent/replagent/internal/pgtest"
)

func postgresVerifyCase() benchCase {
	return benchCase{name: "postgres-verify", about: "verify, and the repair of 100 scattered rows, beside the copy that made the replica", run: func(b *bench) {
		server := postgresServer(b)
		for _, size := range b.sizes(2e6 * postgres.BytesPerOrder) {
			template := postgresTemplate(b, server, func(db pgtest.Database) { postgres.FillOrders(b, db, size) })
			b.compare(postgresTitle(server, humanize.Comma(size/postgres.BytesPerOrder)+" rows"), 3,
				replagentOnPostgres().contender(template, measureVerify))
		}
	}}
}

func measureVerify(p *postgresPair) []figure {
	timed := func(args ...string) float64 {
		flushWrites(p.t, p.replica)
		began := time.Now()
		result := p.standby.Run(args...)
		require.Zero(p.t, result.Code, result.Stdout+result.Stderr)
		return time.Since(began).Seconds()
	}
	verified := timed("verify")
	p.replica.Script(p.t, `SET default_transaction_read_only = off;
		UPDATE orders SET amount = amount + 1 WHERE id IN (SELECT id FROM orders ORDER BY hashint8(id) LIMIT 100)`)
	return append([]figure{
		{"copy, s", p.took.Seconds()},
		{"verify, s", verified},
		{"verify over copy", verified / p.took.Seconds()},
		{"verify --repair, s", timed("verify", "--repair")},
	}, p.memory()...)
}
