package integration

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
)

func TestOpenReaderNeverSeesStaleOrSwappedColumns(t *testing.T) {
	t.Parallel()
	const (
		ab = "PRAGMA journal_mode=WAL; CREATE TABLE t (a, b); INSERT INTO t (a, b) VALUES ('A', 'B');"
		ba = "PRAGMA journal_mode=WAL; CREATE TABLE t (b, a); INSERT INTO t (a, b) VALUES ('A', 'B');"
	)
	p := startFilePair(t, ab)
	query, err := p.replica.Open("busy_timeout(60000)").PrepareContext(t.Context(), "SELECT group_concat(a || b) FROM t")
	require.NoError(t, err)
	defer query.Close()
	requireRead := func(want string) {
		t.Helper()
		p.standby.CatchUp()
		var got string
		require.NoError(t, query.QueryRowContext(t.Context()).Scan(&got))
		require.Equal(t, want, got)
	}
	// Each file is made by one CREATE TABLE, so all have the same schema cookie.
	replaceBy := func(script string) {
		other := sqlitedb.New(t)
		other.Shell(script)
		require.NoError(t, os.Rename(other.Path, p.source.Path))
	}
	requireRead("AB")

	p.whilePrimaryIsDown(func() { replaceBy(ba) })
	requireRead("AB")

	p.whilePrimaryIsDown(func() {
		replaceBy(ab + "INSERT INTO t VALUES ('C', 'D');")
		require.NoError(t, os.Remove(engineFile(t, p.primary, "hashes")))
	})
	requireRead("AB,CD")
	require.Len(t, p.standby.Logged("copy finished"), 2)

	p.source.Shell("BEGIN; CREATE TABLE n (x, b, a); INSERT INTO n SELECT 0, b, a FROM t; DROP TABLE t; ALTER TABLE n RENAME TO t; COMMIT;")
	requireRead("AB,CD")
	p.requireExact()
}

func TestLongReaderHoldsUpNeitherApplyNorNewReaders(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, largeTable)
	long := p.replica.Open("busy_timeout(60000)")
	mustExec(t, long, "BEGIN")
	require.Equal(t, 4000, mustQuery[int](t, long, "SELECT count(*) FROM t"))

	for range 5 {
		p.source.Shell("UPDATE t SET v = randomblob(1000);")
		p.standby.CatchUp()
	}
	p.source.Shell("DELETE FROM t WHERE id > 10; VACUUM;")
	p.requireExact()
	require.Equal(t, 4000, mustQuery[int](t, long, "SELECT count(*) FROM t"))
	require.Equal(t, "ok", mustQuery[string](t, long, "PRAGMA integrity_check"))

	mustExec(t, long, "COMMIT")
	require.Equal(t, 10, mustQuery[int](t, long, "SELECT count(*) FROM t"))
	awaitEmptyWAL(t, p.replica)
	p.requireOnlyStreamed()
}

func TestKillInTheMiddleOfALargeApplyResumes(t *testing.T) {
	t.Parallel()
	source := sqlitedb.New(t)
	source.Shell(smallTable)
	p := replicateFile(t, source, harness.Options{Plain: true})
	const rows = "SELECT count(*) FROM t;"
	p.source.Shell("INSERT INTO t (v) VALUES ('second');")
	p.standby.CatchUp()

	// The replica is locked until the standby has the transaction, so that the
	// watch on its WAL starts before the apply does.
	release := p.replica.Block()
	p.source.Shell("INSERT INTO t (v) SELECT zeroblob(4000) FROM generate_series(1, 20000);")
	p.primary.AwaitStandbys(1)
	release()
	// A test that is held up for the whole apply finds the pages in the file instead.
	for walSize(p.replica)+fileSize(p.replica.Path) < 2<<20 {
		require.True(t, p.standby.Running())
	}
	p.standby.Kill()
	require.Equal(t, "ok", p.replica.Shell("PRAGMA integrity_check;"))
	require.Contains(t, []string{"2", "20002"}, p.replica.Shell(rows))

	sent := p.sent(func() {
		p.standby.Start()
		p.standby.CatchUp()
	})
	require.Equal(t, "20002", p.replica.Shell(rows))
	require.Less(t, sent, int64(deltaBytes))
	p.requireExact()
	p.requireOnlyStreamed()
}

func TestEmptyFileThatAReaderHasOpenBecomesTheReplica(t *testing.T) {
	t.Parallel()
	source, replica := sqlitedb.New(t), sqlitedb.New(t)
	source.Shell("PRAGMA page_size=8192;" + smallTable)
	require.NoError(t, os.WriteFile(replica.Path, nil, 0o600))
	reader := replica.Open("busy_timeout(60000)")
	require.Zero(t, mustQuery[int](t, reader, "SELECT count(*) FROM sqlite_schema"))

	standby := harness.StartStandby(t, harness.StartPrimary(t, harness.Options{DB: source.Path}), harness.Options{DB: replica.Path})
	standby.CatchUp()
	require.Equal(t, "first", mustQuery[string](t, reader, "SELECT v FROM t"))
	require.Empty(t, standby.Status().SetAside)
}
