package integration

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/proxy"
	"github.com/replagent/replagent/integration/sqlitedb"
	"github.com/replagent/replagent/replication"
)

// The schemas that most SQLite tests start from. The second has about 4 MB
// that do not compress.
const (
	smallTable = `PRAGMA journal_mode=WAL; CREATE TABLE t (id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES (1, 'first');`
	largeTable = smallTable + `INSERT INTO t SELECT value, randomblob(1000) FROM generate_series(2, 4000);`
	// deltaBytes is far more than a few changed pages take, and far less than largeTable.
	deltaBytes = 400 << 10
)

// What a primary logs when it has had to compare the file with its hashes.
const (
	loggedRehash      = "comparing the database with its page hashes"
	loggedFileChanged = "the database file changed: following it as it is now"
)

// filePair is a SQLite file and its replica, each with an agent.
type filePair struct {
	t                *testing.T
	source, replica  *sqlitedb.DB
	primary, standby *harness.Agent
	link             *proxy.Proxy
}

// startFilePair creates a database with a script, and returns once it is replicated.
func startFilePair(t *testing.T, script string) *filePair {
	t.Helper()
	source := sqlitedb.New(t)
	source.Shell(script)
	return replicateFile(t, source, harness.Options{})
}

func replicateFile(t *testing.T, source *sqlitedb.DB, opts harness.Options) *filePair {
	t.Helper()
	p := &filePair{t: t, source: source, replica: sqlitedb.New(t)}
	opts.DB, opts.Settings = source.Path, harness.QuickReconnect().With(opts.Settings)
	p.primary = harness.StartPrimary(t, opts)
	p.link = proxy.Start(t, p.primary.Addr)
	opts.DB, opts.Via = p.replica.Path, p.link.Addr()
	p.standby = harness.StartStandby(t, p.primary, opts)
	p.standby.CatchUp()
	return p
}

// requireExact waits for the standby, and compares contents and length.
func (p *filePair) requireExact() {
	p.t.Helper()
	p.standby.CatchUp()
	sqlitedb.RequireEqual(p.t, p.source, p.replica)
	const shape = "PRAGMA page_size; PRAGMA page_count; PRAGMA freelist_count; PRAGMA auto_vacuum; PRAGMA encoding; PRAGMA user_version;"
	require.Equal(p.t, p.source.Shell(shape), p.replica.Shell(shape))
}

// requireOnlyStreamed requires that no rehash or second copy has hidden a miss.
func (p *filePair) requireOnlyStreamed() {
	p.t.Helper()
	require.Empty(p.t, p.primary.Logged(loggedRehash))
	require.Empty(p.t, p.primary.Logged(loggedFileChanged))
	require.Len(p.t, p.standby.Logged("copy finished"), 1)
	require.Empty(p.t, p.standby.Status().SetAside)
}

// sent returns the bytes that the primary sends while do runs.
func (p *filePair) sent(do func()) int64 {
	before := p.link.Downstream()
	do()
	return p.link.Downstream() - before
}

// whilePrimaryIsDown runs do between a stop and a start of the primary's agent.
func (p *filePair) whilePrimaryIsDown(do func()) {
	p.primary.Stop()
	do()
	p.primary.Start()
	p.primary.AwaitReady()
}

func (p *filePair) awaitSetAside(n int) replication.SetAside {
	p.t.Helper()
	return p.standby.AwaitStatus("data to be set aside", func(s replication.Status) bool { return len(s.SetAside) >= n }).SetAside[n-1]
}

func mustExec(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	_, err := db.ExecContext(context.WithoutCancel(t.Context()), strings.Join(statements, ";"))
	require.NoError(t, err)
}

func mustQuery[T any](t *testing.T, db *sql.DB, query string) (value T) {
	t.Helper()
	require.NoError(t, db.QueryRowContext(t.Context(), query).Scan(&value))
	return value
}

func walSize(db *sqlitedb.DB) int64 { return fileSize(db.Path + "-wal") }

// fileSize is 0 for a file that does not exist.
func fileSize(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

func awaitEmptyWAL(t *testing.T, db *sqlitedb.DB) {
	t.Helper()
	harness.Until(t, "the WAL to be emptied", func() bool { return walSize(db) == 0 })
}

func copyFile(t *testing.T, from, to string) {
	t.Helper()
	data, err := os.ReadFile(from)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(to, data, 0o600))
}

// checkpoint returns 1 if it could not do all that its mode asks.
func checkpoint(t *testing.T, db *sql.DB, mode string) (busy int) {
	t.Helper()
	var frames, copied int
	require.NoError(t, db.QueryRowContext(t.Context(), "PRAGMA wal_checkpoint("+mode+")").Scan(&busy, &frames, &copied))
	return busy
}

// engineFile finds a file in the engine's folder of an agent's data directory.
func engineFile(t *testing.T, agent *harness.Agent, name string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(agent.DataDir, "*", name))
	require.NoError(t, err)
	require.Len(t, paths, 1)
	return paths[0]
}
