package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

// postgresPair is a source and a replica.
type postgresPair struct {
	t       harness.T
	source  *postgresSource
	replica pgtest.Database
	network network
	path    path
	// took is the time from the first command to a ready replica, and used what that cost.
	took time.Duration
	used []figure
	// written is whether the source has changed since it was filled.
	written bool
	// pause stops all replication, decoding included, until resume.
	pause, resume func()
	// primary and standby are nil for the peers.
	primary, standby *harness.Agent
}

// postgresReplicator is a way to make a replica. Start returns once that has every row and index.
type postgresReplicator struct {
	name  string
	start func(p *postgresPair)
}

// replagentOnPostgres returns a primary and a standby at their default settings, which include TLS.
func replagentOnPostgres() postgresReplicator {
	return postgresReplicator{name: "replagent", start: func(p *postgresPair) {
		p.primary = harness.NewPrimary(p.t, agentOptions(p.source.Database))
		p.path = p.network.pathTo(p.t, p.primary.Addr)
		startListening(p.t, p.primary)
		p.standby = p.addStandby("standby", p.replica)
		p.pause = func() { p.standby.Stop(); p.primary.Stop() }
		p.resume = func() { startListening(p.t, p.primary); p.standby.Start() }
	}}
}

func agentOptions(db pgtest.Database) harness.Options {
	return harness.Options{DB: db.URL(), Env: []string{"PATH=" + db.Server.Programs.SearchPath()}, Plain: true}
}

// addStandby returns once the standby is ready.
func (p *postgresPair) addStandby(name string, db pgtest.Database) *harness.Agent {
	opts := agentOptions(db)
	opts.Name, opts.Via = name, p.path.addr
	standby := harness.StartStandby(p.t, p.primary, opts)
	spinUntil(p.t, "the copy to start", func() bool {
		require.True(p.t, standby.Running(), "the standby has exited")
		return strings.Contains(standby.Log(), "copy started")
	})
	timeCommand(p.t, standby, "wait", "--timeout", spinLimit.String())
	return standby
}

// pair brings the source to a fresh server.
func (r postgresReplicator) pair(t harness.T, source *postgresSource, over network) *postgresPair {
	p := &postgresPair{t: t, source: source, network: over}
	p.replica = postgresServer(t, source.Server.Programs.Version).CreateDatabase(t)
	flushWrites(t)
	p.took, p.used = p.metered(func() { r.start(p) })
	return p
}

// contender measures a replicator once it has made a replica. The round counts
// only if the two are equal afterwards.
func (r postgresReplicator) contender(source *postgresSource, over network, measure func(*postgresPair) []figure) contender {
	return contender{name: r.name, measure: func(t harness.T) []figure {
		source.reset(t)
		p := r.pair(t, source, over)
		figures := measure(p)
		digests := source.digests
		if p.written {
			digests = source.Digests(t)
		}
		p.requireReplica(digests)
		return figures
	}}
}

func (p *postgresPair) requireReplica(digests map[string]string) {
	const indexes = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1"
	require.Equal(p.t, digests, p.replica.Digests(p.t), "the replica's rows")
	require.Equal(p.t, p.source.Query(p.t, indexes), p.replica.Query(p.t, indexes), "the replica's indexes")
}

func (p *postgresPair) metered(work func()) (time.Duration, []figure) {
	return metered(p.t, func() []party {
		return append([]party{serverParty(p.t, "source", p.source.Server), serverParty(p.t, "replica", p.replica.Server)},
			agentParties(p.primary, p.standby)...)
	}, work)
}

func (p *postgresPair) setMarker(writer pgtest.Session, n int) {
	p.written = true
	writer.Run(p.t, fmt.Sprint("UPDATE marker SET n = ", n))
}

func (p *postgresPair) awaitMarker(reader pgtest.Session, n int) {
	spinUntil(p.t, "a commit to be visible", func() bool { return reader.Run(p.t, "SELECT n FROM marker") == fmt.Sprint(n) })
}
