package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
)

// smallDatabase is the size for cases in which the size does not matter.
const smallDatabase = 1e6

// replicator is a program that keeps a live replica of a SQLite file.
type replicator struct {
	name  string
	start func(t harness.T, source, replica *sqlitedb.DB) (sender, receiver *harness.Process)
}

// replagent returns a primary and a standby at their default settings, which include TLS.
func replagent() replicator {
	return replicator{name: "replagent", start: func(t harness.T, source, replica *sqlitedb.DB) (sender, receiver *harness.Process) {
		primary := harness.NewPrimary(t, harness.Options{DB: source.Path, Plain: true})
		primary.Start()
		// A user too starts the standby once the primary has printed its command.
		spinUntil(t, "the primary to listen", func() bool { return harness.Listening(t, primary.Addr) })
		standby := harness.StartStandby(t, primary, harness.Options{DB: replica.Path, Plain: true})
		return primary.Process, standby.Process
	}}
}

// sqlitePair is a source with a readable replica.
type sqlitePair struct {
	t                harness.T
	source, replica  *sqlitedb.DB
	sender, receiver *harness.Process
	// took is the time from starting the first process to the replica's first answer.
	took time.Duration
}

// contender measures a replicator once it has made a replica of a fresh copy
// of template. The round counts only if the two are equal afterwards.
func (r replicator) contender(template *sqlitedb.DB, measure func(*sqlitePair) []figure) contender {
	return contender{name: r.name, measure: func(t harness.T) []figure {
		p := &sqlitePair{t: t, source: clone(t, template), replica: sqlitedb.New(t)}
		began := time.Now()
		p.sender, p.receiver = r.start(t, p.source, p.replica)
		p.awaitAnswer("SELECT n FROM newest", 0)
		p.took = time.Since(began)

		figures := measure(p)
		harness.Retry(t, "the replica to equal the source", func() error {
			if source, replica := p.source.Fingerprint(), p.replica.Fingerprint(); source != replica {
				return fmt.Errorf("%s is not %s", replica, source)
			}
			return nil
		})
		return figures
	}}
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
		require.True(p.t, p.sender.Running() && p.receiver.Running(), "a process has exited")
		got, err := p.ask(query)
		return err == nil && got == want
	})
}

// filled returns a database of about size bytes, to be cloned for each round.
func filled(t harness.T, size int64) *sqlitedb.DB {
	db := sqlitedb.New(t)
	db.Fill(size)
	return db
}

// clone copies a database that nothing has open. The copy is in the page
// cache, and no earlier write is left to compete with the round.
func clone(t harness.T, template *sqlitedb.DB) *sqlitedb.DB {
	db := sqlitedb.New(t)
	from, err := os.Open(template.Path)
	require.NoError(t, err)
	defer from.Close()
	to, err := os.Create(db.Path)
	require.NoError(t, err)
	defer to.Close()
	_, err = io.Copy(to, from)
	require.NoError(t, err)
	require.NoError(t, unix.Syncfs(int(to.Fd())))
	return db
}
