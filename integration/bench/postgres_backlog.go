package main

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

// The two outages that replagent catches up from. Built-in replication has only
// the second, as it decodes nothing while its subscriber is away.
const (
	standbyDown = "replagent, standby down"
	bothDown    = "replagent, both down"
)

func postgresBacklogCases() []benchCase {
	backlogCase := func(name string, shape postgresShape, rounds int) benchCase {
		return benchCase{name: "postgres-backlog" + name, about: "catching up after an outage: " + shape.title(shape.rows), run: func(b *bench) {
			for _, rows := range b.counts(shape.rows, shape.rowBytes) {
				compareCatchUp(b, shape, rows, rounds)
			}
		}}
	}
	all := []benchCase{backlogCase("", pgbenchShape(1e6), 3), backlogCase("-large", pgbenchShape(10e6), 1)}
	for _, shape := range slices.Concat(bulkShapes(), postgresShapes()) {
		all = append(all, backlogCase("-"+shape.name, shape, 3))
	}
	return all
}

// backlog is a source that is ahead of its paused replicas. It is written once,
// and each round starts from a copy of the files as they were then.
type backlog struct {
	digests map[string]string
	// written is a position in the WAL after all but the last commit.
	written      string
	rewindSource func(harness.T)
}

func compareCatchUp(b *bench, shape postgresShape, rows int64, rounds int) {
	source := b.postgresSource(0, shape, rows)
	source.reset(b)
	paused := func(r postgresReplicator) *postgresPair {
		p := r.pair(b, source, network{})
		p.pause()
		p.replica.Server.Stop(b)
		return p
	}
	// The peer goes first, so that its dump has none of the agent's objects.
	var ours, peer *postgresPair
	if b.wants(builtIn().name) {
		peer = paused(builtIn())
	}
	if b.wants(standbyDown) || b.wants(bothDown) {
		ours = paused(replagentOnPostgres())
	}

	turns := max(1, shape.turns*rows/shape.rows)
	shape.write(b, source.Database, rows, turns)
	l := backlog{written: source.Query(b, "SELECT pg_current_wal_insert_lsn()")}
	source.Exec(b, "UPDATE marker SET n = 1")
	l.digests = source.Digests(b)
	source.Server.Stop(b)
	l.rewindSource = keep(b, source.Server.Dir)

	var contenders []contender
	if ours != nil {
		round := l.rounds(ours, ours.primary.DataDir, ours.standby.DataDir)
		contenders = append(contenders,
			contender{name: standbyDown, measure: func(t harness.T) []figure { return round(t, func() { l.capture(ours) }, ours.standby.Start) }},
			contender{name: bothDown, base: true, measure: func(t harness.T) []figure { return round(t, func() {}, ours.resume) }})
	}
	if peer != nil {
		round := l.rounds(peer)
		contenders = append(contenders,
			contender{name: builtIn().name, measure: func(t harness.T) []figure { return round(t, func() {}, peer.resume) }})
	}
	b.compare(source.title(fmt.Sprintf("%s; transactions: %s", shape.title(rows), humanize.Comma(turns))), rounds, contenders...)
}

// write commits so many turns of the load, as fast as the server can.
func (s postgresShape) write(t harness.T, db pgtest.Database, rows, turns int64) {
	writers := max(1, s.writers)
	for first := 1; first <= writers; first++ {
		defer db.StartScript(t, fmt.Sprintf(`SET synchronous_commit = off; SELECT setseed(%[1]d / 100.0);
			DO $$ DECLARE i bigint; BEGIN FOR turn IN %[1]d..%[2]d BY %[3]d LOOP i := turn; %[4]s COMMIT; END LOOP; END $$`,
			first, turns, writers, withRows(s.turn, rows)))()
	}
}

// capture has the primary's agent take in the backlog, as it would have while it was written.
func (l backlog) capture(p *postgresPair) {
	startListening(p.t, p.primary)
	session := p.source.Connect(p.t)
	harness.Until(p.t, "the backlog to be captured", func() bool {
		return session.Run(p.t, "SELECT bool_or(confirmed_flush_lsn > '"+l.written+"') FROM pg_replication_slots") == "t"
	})
}

// rounds keeps the files of a paused replica, and returns a function that times its catching up from there.
func (l backlog) rounds(p *postgresPair, agentDirs ...string) func(t harness.T, prepare, resume func()) []figure {
	rewinds := []func(harness.T){l.rewindSource}
	for _, dir := range append(agentDirs, p.replica.Server.Dir) {
		rewinds = append(rewinds, keep(p.t, dir))
	}
	return func(t harness.T, prepare, resume func()) []figure {
		p.t = t
		for _, rewind := range rewinds {
			rewind(t)
		}
		p.source.Server.Start(t)
		p.replica.Server.Start(t)
		t.Cleanup(func() {
			for _, running := range agentParties(p.standby, p.primary) {
				running.agent.Kill()
			}
			p.replica.Server.Crash(t)
			p.source.Server.Crash(t)
		})
		prepare()
		reader := p.replica.Connect(t)
		flushWrites(t)
		took, used := p.metered(func() {
			resume()
			p.awaitMarker(reader, 1)
		})
		p.requireReplica(l.digests)
		return append([]figure{{"caught up after, s", took.Seconds()}}, used...)
	}
}
