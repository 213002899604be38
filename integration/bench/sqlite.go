package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
)

// smallDatabase is the size for cases in which the size does not matter.
const smallDatabase = 1e6

// replicator is a program that makes a replica of a SQLite file.
type replicator struct {
	name  string
	start func(p *sqlitePair)
}

// sqlitePair is a source with a readable replica.
type sqlitePair struct {
	t               harness.T
	source, replica *sqlitedb.DB
	network         network
	path            path
	// took is the time from starting the first process to the replica's first answer, and used what that cost.
	took time.Duration
	used []figure
	// sender and receiver are nil for a program that only copies when it is run.
	sender, receiver *harness.Process
	// pause stops the receiver, and resume has it catch up.
	pause, resume func()
	// startSender and startReceiver start a new process, and status runs the command that reports on the sender.
	startSender, startReceiver, status func()
	// primary and standby are nil for the peers.
	primary, standby *harness.Agent
}

// replagent returns a primary and a standby at their default settings, which include TLS.
func replagent() replicator {
	return replicator{name: "replagent", start: func(p *sqlitePair) {
		p.primary = harness.NewPrimary(p.t, harness.Options{DB: p.source.Path, Plain: true})
		p.path = p.network.pathTo(p.t, p.primary.Addr)
		p.startSender = func() {
			startListening(p.t, p.primary)
			p.sender = p.primary.Process
		}
		p.startSender()
		p.status = func() { timeCommand(p.t, p.primary, "status") }
		p.standby = harness.NewStandby(p.t, p.primary, harness.Options{DB: p.replica.Path, Via: p.path.addr, Plain: true})
		p.startReceiver = func() {
			p.standby.Start()
			p.receiver = p.standby.Process
		}
		p.pause, p.resume = p.standby.Stop, p.startReceiver
		p.startReceiver()
	}}
}

// contender measures a replicator once it has made a replica of a fresh copy
// of template. The round counts only if the two are equal afterwards.
func (r replicator) contender(template *sqlitedb.DB, over network, measure func(*sqlitePair) []figure) contender {
	return contender{name: r.name, measure: func(t harness.T) []figure {
		p := &sqlitePair{t: t, source: clone(t, template), replica: sqlitedb.New(t), network: over}
		p.took, p.used = p.metered(func() {
			r.start(p)
			p.awaitAnswer("SELECT n FROM newest", 0)
		})
		figures := measure(p)
		if p.sender != nil {
			terminate(p.sender) // Litestream's would keep a checkpoint from ending.
		}
		requireSamePages(t, p.source, p.replica)
		return figures
	}}
}

// requireSamePages compares the files after a whole checkpoint of each, but for
// the counters in their headers.
func requireSamePages(t harness.T, source, replica *sqlitedb.DB) {
	harness.Retry(t, "the replica to equal the source", func() error {
		require.NoError(t, t.Context().Err())
		for _, db := range []*sqlitedb.DB{source, replica} {
			if frames := strings.Split(db.Shell("PRAGMA wal_checkpoint;"), "|"); frames[0] != "0" || frames[1] != frames[2] {
				return fmt.Errorf("the checkpoint of %s ended at %s", db.Path, frames)
			}
		}
		// Closing the files in this process would drop the locks of its connections.
		if out, err := exec.CommandContext(t.Context(), "cmp", "--ignore-initial=100", source.Path, replica.Path).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	})
}

func (p *sqlitePair) metered(work func()) (time.Duration, []figure) {
	return metered(p.t, func() []party { return agentParties(p.primary, p.standby) }, work)
}

// ask runs a query on a new connection to the replica. One that stayed open
// would miss Litestream's changes, unless they happened to include page 1.
func (p *sqlitePair) ask(query string) (answer int64, err error) {
	if _, err := os.Stat(p.replica.Path); err != nil {
		return 0, err
	}
	conn := p.replica.Open("busy_timeout(1000)")
	defer conn.Close()
	err = conn.QueryRowContext(p.t.Context(), query).Scan(&answer)
	return answer, err
}

func (p *sqlitePair) awaitAnswer(query string, want int64) {
	spinUntil(p.t, "the replica to answer "+query, func() bool {
		require.True(p.t, p.sender == nil || p.sender.Running() && p.receiver.Running(), "a process has exited")
		got, err := p.ask(query)
		return err == nil && got == want
	})
}

// filled returns a database of a shape and about size bytes, to be cloned for each round.
func (b *bench) filled(shape sqliteShape, size int64) *sqlitedb.DB {
	const name = "app.db"
	script := ""
	if shape.fill != nil {
		script = shape.fill(size)
	}
	dir := b.cached(fmt.Sprint("sqlite", shape.pageSize, script, size), func(dir string) {
		shape.create(sqlitedb.At(b, filepath.Join(dir, name)), size)
	})
	return sqlitedb.At(b, filepath.Join(dir, name))
}

// clone copies a database that nothing has open. The copy is in the page
// cache, and no earlier write is left to compete with the round.
func clone(t harness.T, template *sqlitedb.DB) *sqlitedb.DB {
	db := sqlitedb.New(t)
	require.NoError(t, copyFile(template.Path, db.Path))
	flushWrites(t)
	return db
}
