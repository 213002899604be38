package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

// postgresServer starts a server that is durable and sized for the machine.
// Every contender gets the same one, with the settings that built-in
// replication needs to be at its best.
func postgresServer(t harness.T) *pgtest.Server {
	return pgtest.Start(t, pgtest.Options{Settings: []string{
		"fsync = on", "shared_buffers = 1GB", "max_wal_size = 16GB", "maintenance_work_mem = 256MB",
		"dynamic_shared_memory_type = posix", "checkpoint_timeout = 1h",
		"max_worker_processes = 16", "max_logical_replication_workers = 8", "max_sync_workers_per_subscription = 4",
		"wal_retrieve_retry_interval = 10ms",
	}})
}

// postgresTemplate returns a filled database, to be cloned for each round.
func postgresTemplate(t harness.T, server *pgtest.Server, fill func(pgtest.Database)) pgtest.Database {
	db := server.CreateDatabase(t)
	fill(db)
	db.Script(t, "CREATE TABLE marker(id int PRIMARY KEY, n int); INSERT INTO marker VALUES (1, 0); VACUUM ANALYZE;")
	return db
}

// postgresPair is a source with a ready replica.
type postgresPair struct {
	t               harness.T
	source, replica pgtest.Database
	// took is the time from the first command to a ready replica.
	took time.Duration
	// pause stops all replication, decoding included, until resume.
	pause, resume func()
	// primary and standby are nil for built-in replication.
	primary, standby *harness.Agent
}

// postgresReplicator is a way to make a live replica. Start returns once the
// replica has every row and index and follows the source.
type postgresReplicator struct {
	name  string
	start func(p *postgresPair)
}

// replagentOnPostgres returns a primary and a standby at their default settings, which include TLS.
func replagentOnPostgres() postgresReplicator {
	return postgresReplicator{name: "replagent", start: func(p *postgresPair) {
		env := []string{"PATH=" + p.source.Server.Programs.SearchPath()}
		p.primary = harness.NewPrimary(p.t, harness.Options{DB: p.source.URL(), Env: env, Plain: true})
		startPrimary := func() {
			p.primary.Start()
			spinUntil(p.t, "the primary to listen", func() bool {
				require.True(p.t, p.primary.Running(), "the primary has exited")
				return harness.Listening(p.t, p.primary.Addr)
			})
		}
		startPrimary()
		p.standby = harness.StartStandby(p.t, p.primary, harness.Options{DB: p.replica.URL(), Env: env, Plain: true})
		spinUntil(p.t, "the copy to start", func() bool { return strings.Contains(p.standby.Log(), "copy started") })
		result := p.standby.Run("wait", "--timeout", spinLimit.String())
		require.Zero(p.t, result.Code, result.Stderr)
		p.pause = func() { p.standby.Stop(); p.primary.Stop() }
		p.resume = func() { startPrimary(); p.standby.Start() }
	}}
}

// builtIn follows PostgreSQL's manual: the schema from pg_dump, a publication
// and a subscription, here in binary. It is not made to analyze the tables.
func builtIn() postgresReplicator {
	return postgresReplicator{name: "built-in", start: func(p *postgresPair) {
		p.subscribe(p.source.SchemaDump(p.t))
	}}
}

// builtInByHand is what a practised operator does for a large table: only the
// keys are there during the copy.
func builtInByHand() postgresReplicator {
	return postgresReplicator{name: "built-in, indexes added later", start: func(p *postgresPair) {
		var before, after strings.Builder
		for line := range strings.Lines(p.source.SchemaDump(p.t)) {
			if strings.HasPrefix(line, "CREATE INDEX ") {
				after.WriteString(line)
			} else {
				before.WriteString(line)
			}
		}
		p.subscribe(before.String())
		p.replica.Script(p.t, after.String())
	}}
}

func (p *postgresPair) subscribe(schema string) {
	p.replica.Script(p.t, "BEGIN;"+schema+"COMMIT;")
	p.source.Exec(p.t, "CREATE PUBLICATION everything FOR ALL TABLES")
	session := p.replica.Connect(p.t)
	session.Run(p.t, fmt.Sprintf("CREATE SUBSCRIPTION %s CONNECTION '%s' PUBLICATION everything WITH (binary)", p.source.Name, p.source.URL()))
	spinUntil(p.t, "every table to be synchronized", func() bool {
		return session.Run(p.t, "SELECT bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel") == "t"
	})
	p.pause = func() {
		session.Run(p.t, "ALTER SUBSCRIPTION "+p.source.Name+" DISABLE")
		spinUntil(p.t, "the worker to end", func() bool { return session.Run(p.t, "SELECT count(pid) FROM pg_stat_subscription") == "0" })
	}
	p.resume = func() { session.Run(p.t, "ALTER SUBSCRIPTION "+p.source.Name+" ENABLE") }
}

// contender measures a replicator once it has brought a fresh copy of template
// to a fresh server. The round counts only if the rows are equal afterwards.
func (r postgresReplicator) contender(template pgtest.Database, measure func(*postgresPair) []figure) contender {
	return contender{name: r.name, measure: func(t harness.T) []figure {
		p := &postgresPair{t: t, source: template.Server.CreateDatabase(t, "STRATEGY FILE_COPY TEMPLATE", template.Name)}
		p.replica = postgresServer(t).CreateDatabase(t)
		harness.PlainBinary(t)
		flushWrites(t, p.source)
		began := time.Now()
		r.start(p)
		p.took = time.Since(began)

		figures := measure(p)
		pgtest.RequireSameRows(t, p.source, p.replica)
		return figures
	}}
}

// flushWrites leaves no earlier write to compete with what is measured next.
func flushWrites(t harness.T, db pgtest.Database) {
	db.Exec(t, "CHECKPOINT")
	dir, err := os.Open(db.Server.Dir)
	require.NoError(t, err)
	defer dir.Close()
	require.NoError(t, unix.Syncfs(int(dir.Fd())))
}

func (p *postgresPair) setMarker(writer pgtest.Session, n int) {
	writer.Run(p.t, fmt.Sprint("UPDATE marker SET n = ", n))
}

func (p *postgresPair) awaitMarker(reader pgtest.Session, n int) {
	spinUntil(p.t, "a commit to be visible", func() bool { return reader.Run(p.t, "SELECT n FROM marker") == fmt.Sprint(n) })
}

// memory returns the agents' peaks, and nothing for built-in replication.
func (p *postgresPair) memory() []figure {
	if p.primary == nil {
		return nil
	}
	return []figure{
		{"peak memory of the primary, MB", megabytes(p.primary.PeakMemory())},
		{"peak memory of the standby, MB", megabytes(p.standby.PeakMemory())},
	}
}
