package postgres_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/replication"
)

// numbers is a table of about 5 MB, which makes many chunks.
const numbers = `CREATE TABLE t(id int PRIMARY KEY, v int, pad text);
	INSERT INTO t SELECT g, 0, md5(g::text) FROM generate_series(1, 100000) g;`

// startAndHoldCopy returns with the copy standing still a few chunks into the
// rows. Any new session lets it go on.
func (p *pair) startAndHoldCopy() {
	p.t.Helper()
	p.primaryOptions.Fault = cmp.Or(p.primaryOptions.Fault, "copy-stall:12")
	p.start()
	p.primary.AwaitLogged("test fault struck", 1)
	p.standby.AwaitStatus("a copy under way", func(s replication.Status) bool {
		return s.State == replication.StateCopying && s.Copy.DoneBytes >= 2*copy.ChunkSize
	})
}

// interruption ends a held copy's session, and perhaps its snapshot.
type interruption struct {
	name string
	// crashes is set if the test needs servers of its own.
	crashes bool
	happen  func(*pair)
}

func interruptions() []interruption {
	return []interruption{
		{name: "link cut", happen: func(p *pair) { p.link.Cut() }},
		{name: "primary killed", happen: func(p *pair) { restart(p.primary) }},
		{name: "standby killed", happen: func(p *pair) { restart(p.standby) }},
		{name: "source crashed", crashes: true, happen: func(p *pair) { crash(p.t, p.source); p.link.Cut() }},
		{name: "target crashed", crashes: true, happen: func(p *pair) { crash(p.t, p.target); p.link.Cut() }},
	}
}

func TestCopyResumesExactlyAfterEachInterruption(t *testing.T) {
	t.Parallel()
	for _, i := range interruptions() {
		t.Run(i.name, func(t *testing.T) {
			t.Parallel()
			server := sharedSource(t)
			if i.crashes {
				server = ownServer(t)
			}
			p := newPairOn(t, server, sharedTarget(t))
			if strings.HasPrefix(i.name, "target") {
				p = newPairOn(t, sharedSource(t), server)
			}
			p.source.Script(t, numbers)
			p.startAndHoldCopy()
			p.source.Script(t, `
				UPDATE t SET v = 1 WHERE id IN (5, 99995); DELETE FROM t WHERE id IN (6, 99996);
				UPDATE t SET id = -1 WHERE id = 99997; UPDATE t SET id = 200000 WHERE id = 7;
				INSERT INTO t VALUES (-2, 2, ''), (200001, 2, '');`)

			i.happen(p)
			p.source.Exec(t, "UPDATE t SET v = v + 1 WHERE id % 1000 = 5")

			p.requireSame()
			p.requireOneCopy()
			require.Positive(t, p.standby.AwaitLogged("copy resumed", 1).Int("done_bytes"))
		})
	}
}

// TestChangesBehindAndAheadOfAHeldCopyArrive runs each case once with the
// snapshot kept and once with it lost.
func TestChangesBehindAndAheadOfAHeldCopyArrive(t *testing.T) {
	t.Parallel()
	cases := []struct{ name, schema, change string }{
		{"unchanged TOAST on rows not copied yet",
			`CREATE TABLE t(id int PRIMARY KEY, n int, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
			INSERT INTO t SELECT g, 0, repeat(md5(g::text), 300) FROM generate_series(1, 5000) g;`,
			`UPDATE t SET n = 1 WHERE id IN (1, 101, 4000); UPDATE t SET id = -1 WHERE id = 5000; UPDATE t SET id = 6000 WHERE id = 2;`},
		{"a collation that differs from byte order",
			`CREATE TABLE t(k text COLLATE "en-x-icu" PRIMARY KEY, v int);
			INSERT INTO t SELECT substr('aBcD', 1 + g % 4, 1) || md5(g::text), 0 FROM generate_series(1, 60000) g;`,
			`UPDATE t SET v = 1;`},
		{"twin rows without a key",
			`CREATE TABLE t AS SELECT g % 50000 a, md5((g % 50000)::text) b FROM generate_series(1, 100000) g;`,
			`DELETE FROM t WHERE ctid IN (SELECT min(ctid) FROM t WHERE a % 5000 = 0 GROUP BY a);
			UPDATE t SET b = NULL WHERE a IN (1, 49999); INSERT INTO t VALUES (2, md5('2'));`},
		{"truncated and filled again", numbers,
			`SET lock_timeout = '20s'; TRUNCATE t; INSERT INTO t SELECT g * 3, 1, '' FROM generate_series(1, 50000) g;`},
		{"truncated while huge rows wait for the link",
			`CREATE TABLE t(id int PRIMARY KEY, big text);
			INSERT INTO t SELECT g, repeat(md5(g::text), CASE WHEN g > 64 THEN 10000 ELSE 1 END) FROM generate_series(1, 200) g;`,
			`SET lock_timeout = '60s'; TRUNCATE t; INSERT INTO t VALUES (1, '');`},
		{"a key that is itself TOASTed",
			`CREATE TABLE t(k int[] PRIMARY KEY, v int); ALTER TABLE t ALTER k SET STORAGE EXTERNAL;
			INSERT INTO t SELECT array_fill(g, '{600}'), 0 FROM generate_series(1, 2000) g;`,
			`UPDATE t SET v = 1 WHERE k[1] IN (1, 2000);`},
		{"keys that are equal but print differently",
			`CREATE TABLE t(k numeric PRIMARY KEY, pad text); INSERT INTO t SELECT g, md5(g::text) FROM generate_series(1, 100000) g;`,
			`UPDATE t SET k = k + 0.0 WHERE k % 99 = 1; UPDATE t SET k = k + 0.00, pad = '' WHERE k % 99 = 1;`},
		{"a deferrable key that holds twins for a while",
			`CREATE TABLE t(id int PRIMARY KEY DEFERRABLE, pad text); INSERT INTO t SELECT g, md5(g::text) FROM generate_series(1, 100000) g;`,
			`UPDATE t SET id = id + 1 WHERE id > 99990; UPDATE t SET id = id - 1 WHERE id < 10;`},
		{"a column is added", numbers, `SET lock_timeout = '20s'; ALTER TABLE t ADD r float8 DEFAULT random();`},
		{"rewritten so that every row moves", numbers + "CREATE INDEX by_pad ON t(pad);",
			`SET lock_timeout = '20s'; DELETE FROM t WHERE id % 3 = 0; CLUSTER t USING by_pad; UPDATE t SET v = 1 WHERE id % 100 = 0;`},
		{"freed space used again", numbers,
			`DELETE FROM t WHERE id <= 3000; VACUUM t; INSERT INTO t SELECT g, 1, '' FROM generate_series(100001, 103000) g;
			UPDATE t SET v = 2 WHERE id > 99000;`},
		{"unique values change hands", numbers + "CREATE UNIQUE INDEX ON t(pad);",
			`UPDATE t SET pad = 'x' WHERE id = 1; UPDATE t SET pad = md5('1') WHERE id = 99999; UPDATE t SET pad = md5('99999') WHERE id = 1;`},
		{"rows move between partitions",
			`CREATE TABLE t(id int PRIMARY KEY, pad text) PARTITION BY RANGE (id);
			CREATE TABLE low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (50000); CREATE TABLE high PARTITION OF t DEFAULT;
			INSERT INTO t SELECT g, md5(g::text) FROM generate_series(1, 100000) g;`,
			`UPDATE t SET id = id + 200000 WHERE id IN (1, 49999); UPDATE t SET id = -id WHERE id IN (50000, 100000);`},
	}
	for n, c := range cases {
		for m, i := range interruptions()[:2] {
			t.Run(c.name+", "+i.name, func(t *testing.T) {
				t.Parallel()
				p := newPair(t)
				// Each interruption is watched for races in a third of the cases.
				if (n+m)%3 == 0 {
					p.primaryOptions.Watched, p.standbyOptions.Watched = true, true
				}
				p.source.Script(t, c.schema)
				p.startAndHoldCopy()
				p.source.Script(t, c.change)
				i.happen(p)
				p.requireSameRows()
			})
		}
	}
}

func TestTransactionOpenAcrossASnapshotArrivesOnce(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, ownServer(t), sharedTarget(t))
	p.source.Exec(t, "CREATE TABLE t(a int)")
	p.startPrimary()
	early := p.source.Connect(t)
	early.Run(t, "BEGIN; INSERT INTO t VALUES (1)")
	p.source.Exec(t, "INSERT INTO t VALUES (2)")

	p.start()
	p.standby.CatchUp()
	early.Run(t, "COMMIT")

	p.standby.CatchUp()
	require.Equal(t, "1\n2", p.target.Query(t, "SELECT a FROM t ORDER BY a"))
}

func TestCopyIsExactInALaterTransactionEpoch(t *testing.T) {
	t.Parallel()
	server := ownServer(t)
	server.Stop(t)
	server.ResetWAL(t, "--epoch=3")
	server.Start(t)
	p := newPairOn(t, server, sharedTarget(t))
	p.source.Script(t, numbers+"CREATE TABLE log(a int);")
	p.startAndHoldCopy()

	p.source.Exec(t, "UPDATE t SET v = v + 1; INSERT INTO log VALUES (1)")
	restart(p.primary)

	p.requireSameRows()
	require.Equal(t, "100000", p.target.Query(t, "SELECT sum(v) FROM t"))
}

func TestKillsHalfWayAndAfterTheLastChunkKeepFinishedWork(t *testing.T) {
	t.Parallel()
	// The index cannot be built on the standby until the test lets go of a lock.
	const gatedIndex = `CREATE FUNCTION gate(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
		'BEGIN IF id = 1 THEN PERFORM pg_advisory_xact_lock_shared(7); END IF; RETURN id; END';
		CREATE INDEX ON t(gate(id));`
	p := newPair(t)
	p.source.Script(t, numbers+gatedIndex)
	p.startAndHoldCopy()
	gate := p.target.Connect(t)
	gate.Run(t, "SELECT pg_advisory_lock(7)")
	restart(p.standby)
	awaitRows(t, p.target, `SELECT count(*) > 0 FROM pg_locks l JOIN pg_database d ON d.oid = l.database
		WHERE datname = current_database() AND objid = 7 AND NOT granted`, "t")
	copied := p.link.Downstream()

	restart(p.standby)
	gate.Run(t, "SELECT pg_advisory_unlock(7)")

	p.requireSame()
	p.requireOneCopy()
	require.Less(t, p.link.Downstream()-copied, copied/10, "bytes sent after the last chunk")
}

func TestRoleTimeoutsDoNotEndASlowCopy(t *testing.T) {
	t.Parallel()
	timeouts := []string{"statement_timeout", "idle_in_transaction_session_timeout", "idle_session_timeout", "lock_timeout"}
	p := newPair(t)
	if p.source.Server.Programs.Version >= 17 {
		timeouts = append(timeouts, "transaction_timeout")
	}
	p.source.Script(t, numbers)
	impatient := func(db pgtest.Database) string {
		role := createRole(t, db, "SUPERUSER")
		for _, timeout := range timeouts {
			db.Exec(t, "ALTER ROLE "+role.User+" SET "+timeout+" = '1s'")
		}
		return role.URL()
	}
	p.primaryOptions.DB, p.standbyOptions.DB = impatient(p.source), impatient(p.target)
	p.primaryOptions.Settings["copy.max_rate"] = "512KiB"

	p.start()

	p.requireSameRows()
	require.Empty(t, p.standby.Logged("reconnecting"))
	require.NotContains(t, p.primary.Log()+p.standby.Log(), "timeout (SQLSTATE")
}

// createRole returns db as seen by a new role with the given attributes.
func createRole(t *testing.T, db pgtest.Database, attributes string) pgtest.Database {
	t.Helper()
	role := db.As("agent_"+db.Name, "secret-of-"+db.Name)
	db.Server.Admin().Exec(t, "CREATE ROLE "+role.User+" LOGIN PASSWORD '"+role.Password+"' "+attributes)
	return role
}
