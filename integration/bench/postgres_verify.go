package main

import (
	"sync"

	"github.com/replagent/replagent/internal/pgtest"
)

func postgresVerifyCase() benchCase {
	return benchCase{name: "postgres-verify", about: "verify, and the repair of 100 scattered rows, beside a hash of each side's rows in SQL", run: func(b *bench) {
		shape := ordersShape(2e6)
		byHand := barePipes()
		byHand.name = "SQL hashes; a new bare copy to repair"
		for _, rows := range b.counts(shape.rows, shape.rowBytes) {
			source := b.postgresSource(0, shape, rows)
			b.compare(source.title(shape.title(rows)), 3,
				replagentOnPostgres().contender(source, network{}, measureVerify),
				byHand.contender(source, network{}, measureHashes))
		}
	}}
}

func measureVerify(p *postgresPair) []figure {
	flushWrites(p.t)
	verified, used := p.metered(func() { timeCommand(p.t, p.standby, "verify") })
	p.replica.Script(p.t, `SET default_transaction_read_only = off;
		UPDATE orders SET amount = amount + 1 WHERE id IN (SELECT id FROM orders ORDER BY hashint8(id) LIMIT 100)`)
	flushWrites(p.t)
	repaired := timeCommand(p.t, p.standby, "verify", "--repair")
	return append([]figure{{"verify, s", verified.Seconds()}, {"repair, s", repaired.Seconds()}}, used...)
}

// measureHashes is what an operator can do without a tool, and only while nothing is written.
func measureHashes(p *postgresPair) []figure {
	flushWrites(p.t)
	verified, used := p.metered(func() {
		var sides sync.WaitGroup
		for _, db := range []pgtest.Database{p.source.Database, p.replica} {
			sides.Go(func() { db.Digests(p.t) })
		}
		sides.Wait()
	})
	return append([]figure{{"verify, s", verified.Seconds()}, {"repair, s", (verified + p.took).Seconds()}}, used...)
}

func postgresRestartCase() benchCase {
	return benchCase{name: "postgres-restart", about: "stopping replication, starting it until a commit is visible, and asking for its status", run: func(b *bench) {
		shape := pgbenchShape(100_000)
		for _, rows := range b.counts(shape.rows, shape.rowBytes) {
			source := b.postgresSource(0, shape, rows)
			b.compare(source.title(shape.title(rows)), 3,
				replagentOnPostgres().contender(source, network{}, measureRestart),
				builtIn().contender(source, network{}, measureRestart))
		}
	}}
}

func measureRestart(p *postgresPair) []figure {
	writer, reader := p.source.Connect(p.t), p.replica.Connect(p.t)
	stopped := timed(p.pause)
	p.setMarker(writer, 1)
	started, used := p.metered(func() {
		p.resume()
		p.awaitMarker(reader, 1)
	})
	status := timed(func() {
		if p.standby != nil {
			timeCommand(p.t, p.standby, "status")
		} else {
			p.replica.Script(p.t, "SELECT * FROM pg_stat_subscription")
		}
	})
	return append([]figure{{"stop, ms", milliseconds(stopped)}, {"start, ms", milliseconds(started)}, {"status, ms", milliseconds(status)}}, used...)
}
