package main

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/pgtest"
)

const (
	fanoutStandbys = 8
	// fanoutRate is in transactions a second, and leaves 2 cores room for all the replicas.
	fanoutRate = 500
)

func postgresFanoutCase() benchCase {
	return benchCase{name: "postgres-fanout", about: "what 8 standbys cost the primary's host under a steady pgbench load", run: func(b *bench) {
		span, shape := b.span(5*time.Second), pgbenchShape(100_000)
		for _, rows := range b.counts(shape.rows, shape.rowBytes) {
			measure := func(p *postgresPair) []figure { return measureFanout(p, withRows(shape.turn, rows), span) }
			source := b.postgresSource(0, shape, rows)
			b.compare(source.title(fmt.Sprintf("%d transactions a second for %s", fanoutRate, span)), 3,
				replagentOnPostgres().contender(source, network{}, measure),
				builtIn().contender(source, network{}, measure))
		}
	}}
}

func measureFanout(p *postgresPair, turn string, span time.Duration) []figure {
	replicas := []pgtest.Database{p.replica}
	for len(replicas) < fanoutStandbys {
		db := p.replica.Server.CreateDatabase(p.t)
		if replicas = append(replicas, db); p.primary != nil {
			p.addStandby(db.Name, db)
		} else {
			subscribe(p.t, p.source.URL(), db, p.source.SchemaDump(p.t, "--no-publications"))
		}
	}
	var readers []pgtest.Session
	for _, db := range replicas {
		readers = append(readers, db.Connect(p.t))
	}
	writer := p.source.Connect(p.t)
	writer.Run(p.t, "CREATE FUNCTION pg_temp.turn() RETURNS void LANGUAGE plpgsql AS $$ BEGIN "+turn+" END $$")
	flushWrites(p.t)

	// The writer's own backend is the application's cost, and not replication's.
	host := func() float64 {
		seconds := cpuSeconds(serverParty(p.t, "source", p.source.Server).pid) - cpuSeconds(int(writer.PgConn().PID()))
		if p.primary != nil {
			seconds += cpuSeconds(p.primary.PID())
		}
		return seconds
	}
	before := host()
	took, used := p.metered(func() {
		began := time.Now()
		for due := time.Duration(0); due < span; due += time.Second / fanoutRate {
			time.Sleep(due - time.Since(began))
			writer.Run(p.t, "SELECT pg_temp.turn()")
		}
		p.setMarker(writer, 1)
		for _, reader := range readers {
			p.awaitMarker(reader, 1)
		}
	})
	figures := []figure{{"CPU of the primary's host, less the writer's, s", host() - before}, {"visible everywhere after, s", took.Seconds()}}
	digests := p.source.Digests(p.t)
	for _, db := range replicas[1:] {
		require.Equal(p.t, digests, db.Digests(p.t))
	}
	return append(figures, used...)
}
