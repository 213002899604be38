package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/scenario"
	"github.com/replagent/replagent/integration/sqlitedb"
	"github.com/replagent/replagent/replication"
)

func TestEveryFileShapeGrowsAndShrinksExactly(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ pragmas, last string }{
		"smallest pages":     {pragmas: "PRAGMA page_size=512;"},
		"largest pages":      {pragmas: "PRAGMA page_size=65536;"},
		"UTF-16":             {pragmas: "PRAGMA encoding='UTF-16be';"},
		"incremental vacuum": {pragmas: "PRAGMA auto_vacuum=INCREMENTAL;", last: "DELETE FROM t WHERE id > 50; PRAGMA incremental_vacuum(7);"},
		"full vacuum, then none": {
			pragmas: "PRAGMA auto_vacuum=FULL;",
			last:    "BEGIN; PRAGMA auto_vacuum=INCREMENTAL; DELETE FROM t WHERE id > 50; COMMIT; PRAGMA auto_vacuum=NONE; VACUUM;",
		},
		"preallocated": {last: ".filectrl chunk_size 4000000\nINSERT INTO t (v) VALUES (randomblob(90000)); PRAGMA wal_checkpoint(TRUNCATE);"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := startFilePair(t, c.pragmas+smallTable)
			for _, script := range []string{
				"INSERT INTO t SELECT value, 'żółć ' || hex(randomblob(400)) FROM generate_series(2, 1000);",
				"DELETE FROM t WHERE id > 300;",
				"VACUUM;",
				c.last,
				"INSERT INTO t (v) VALUES (randomblob(70000));",
			} {
				p.source.Shell(script)
				p.requireExact()
			}
			p.requireOnlyStreamed()
		})
	}
}

// The file is sparse up to just under 1 GiB: its pages are free ones, which
// need no contents, so the test crosses the lock page without writing a gigabyte.
func TestDatabaseCrossesOneGibibyte(t *testing.T) {
	t.Parallel()
	const pageSize, pages = 65536, 1<<30/65536 - 4
	source := sqlitedb.New(t)
	source.Shell(fmt.Sprintf("PRAGMA page_size=%d;", pageSize) + smallTable)
	file, err := os.OpenFile(source.Path, os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = file.WriteAt([]byte{0, 0, pages >> 8, pages & 0xff}, 28)
	require.NoError(t, err)
	require.NoError(t, file.Truncate(pageSize*pages))
	require.NoError(t, file.Close())

	p := replicateFile(t, source, harness.Options{Plain: true})
	requireSameRows := func() {
		p.standby.CatchUp()
		const rows = "PRAGMA page_count; SELECT id, hex(sha3(v)) FROM t;"
		require.Equal(t, p.source.Shell(rows), p.replica.Shell(rows))
	}
	// The open connection keeps the WAL through the restart, which spares a gigabyte of undo.
	app := p.source.Open("busy_timeout(60000)")
	for range 9 {
		mustExec(t, app, "INSERT INTO t (v) VALUES (randomblob(100000))")
	}
	require.Greater(t, p.source.Size(), int64(1<<30+pageSize))
	requireSameRows()

	p.standby.Stop()
	p.standby.Start()
	p.whilePrimaryIsDown(func() { p.source.Shell("UPDATE t SET v = randomblob(100000);") })
	requireSameRows()

	p.source.Shell("VACUUM;")
	p.requireExact()
	require.Len(t, p.standby.Logged("copy finished"), 1)
}

func TestPageSizeChangeWaitsForReadersAndSaysSo(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, largeTable)
	reader := p.replica.Open("busy_timeout(60000)")
	require.Equal(t, 4000, mustQuery[int](t, reader, "SELECT count(*) FROM t"))
	p.whilePrimaryIsDown(func() {
		p.source.Shell("DELETE FROM t WHERE id > 3000; PRAGMA journal_mode=DELETE; PRAGMA page_size=1024; VACUUM;")
	})
	p.standby.AwaitStatus("the wait to be named", func(s replication.Status) bool { return strings.Contains(s.WaitingOn, "readers to close") })
	require.Equal(t, 4000, mustQuery[int](t, reader, "SELECT count(*) FROM t"))
	require.NoError(t, reader.Close())
	p.requireExact()
	p.source.Shell("INSERT INTO t (v) VALUES ('after');")
	p.requireExact()
}

func TestSchemaThatTheAgentCannotUnderstandReplicates(t *testing.T) {
	t.Parallel()
	// The sqlite3 program has uint, sha3 and zipfile, and nothing has the rest.
	const foreign = `
		CREATE TABLE names%[1]d (name TEXT COLLATE uint PRIMARY KEY, digest AS (sha3(name)) STORED, CHECK (length(sha3(name)) > 0));
		CREATE INDEX digests%[1]d ON names%[1]d (sha3(name));
		INSERT INTO names%[1]d VALUES ('a10'), ('a9');
		PRAGMA writable_schema=ON;
		INSERT INTO sqlite_schema VALUES ('table', 'vec%[1]d', 'vec%[1]d', 0, 'CREATE VIRTUAL TABLE vec%[1]d USING unheard_of(x)');
		PRAGMA writable_schema=OFF;`
	p := startFilePair(t, smallTable+fmt.Sprintf(foreign, 1))
	p.source.Shell(fmt.Sprintf(foreign, 2) + "CREATE TABLE bump (x);")
	p.requireExact()

	p.source.Shell(`PRAGMA writable_schema=ON;
		INSERT INTO sqlite_schema VALUES ('view', 'future', 'future', 0, 'CREATE VIEW future IN SYNTAX NOT YET INVENTED');
		CREATE TABLE bump2 (x);`)
	p.standby.CatchUp()
	p.source.Shell("PRAGMA writable_schema=ON; INSERT INTO names1 VALUES ('a11');")
	p.standby.CatchUp()
	require.Equal(t, "a9\na10\na11", p.replica.Shell("PRAGMA writable_schema=ON; SELECT name FROM names1 ORDER BY name;"))
	awaitEmptyWAL(t, p.source)
	p.requireOnlyStreamed()
}

func TestRollbackJournalAndEmptyFilesAreSwitchedToWAL(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{"rollback journal": "CREATE TABLE old (x); INSERT INTO old VALUES (1);", "empty": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := sqlitedb.New(t)
			require.NoError(t, os.WriteFile(source.Path, nil, 0o600))
			source.Shell(script)
			p := replicateFile(t, source, harness.Options{})
			require.Len(t, p.primary.Logged("switched the database to WAL mode"), 1)
			require.Equal(t, "wal", source.Shell("PRAGMA journal_mode;"))
			source.Shell("CREATE TABLE new (x); INSERT INTO new VALUES (2);")
			p.requireExact()
		})
	}
}

func TestPrimaryNamesWhatIsWrongWithItsFileAndLeavesItAlone(t *testing.T) {
	t.Parallel()
	missing := sqlitedb.New(t)
	scenario.RequireRefused(t, harness.NewPrimary(t, harness.Options{DB: missing.Path}), "does not exist")
	require.NoFileExists(t, missing.Path)

	for want, contents := range map[string]string{
		"not a SQLite database": "id,name\n1,a\n",
		"encrypted":             strings.Repeat("\x9c\x03\xe1\x55", 1024),
	} {
		db := sqlitedb.New(t)
		require.NoError(t, os.WriteFile(db.Path, []byte(contents), 0o600))
		scenario.RequireRefused(t, harness.NewPrimary(t, harness.Options{DB: db.Path}), want)
		after, err := os.ReadFile(db.Path)
		require.NoError(t, err)
		require.Equal(t, contents, string(after))
		require.NoFileExists(t, db.Path+"-wal")
	}
}

func TestPathWithURICharactersOrThroughALink(t *testing.T) {
	t.Parallel()
	dir := harness.Dir(t)
	target := sqlitedb.At(t, dir+"/a b?mode=ro#%41.db")
	target.Shell(smallTable)
	require.NoError(t, os.Symlink(target.Path, dir+"/link.db"))
	p := replicateFile(t, sqlitedb.At(t, dir+"/link.db"), harness.Options{})
	target.Shell("INSERT INTO t (v) VALUES ('second');")
	p.requireExact()
	p.requireOnlyStreamed()
}

// Its last page, the second, is then where auto-vacuum would keep a pointer map.
func TestDatabaseLeavesAutoVacuumAtAnySize(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, "PRAGMA auto_vacuum=FULL; PRAGMA journal_mode=WAL; CREATE TABLE t(id INTEGER PRIMARY KEY);")
	p.requireExact()
	p.source.Shell("PRAGMA auto_vacuum=NONE; VACUUM;")
	p.requireExact()
}
