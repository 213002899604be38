package postgres_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/apply"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
)

const tamper = "SET default_transaction_read_only = off;"

func TestMergedChangesEndAsThePrimarysRows(t *testing.T) {
	// With so few keys, every row changes many times within one merge.
	forEachWorkload(t, 2, 24, func(t *testing.T, b *rig, w *workload) {
		require.True(t, b.send(never))
		for _, transactions := range []int{1, 10, 100, 400} {
			w.run(transactions)
			w.upheave()
			w.run(transactions)
			b.requireSame()
		}
	})
}

func TestTransactionLargerThanOneBatchKeepsItsOrder(t *testing.T) {
	b := replica(t, "CREATE TABLE t (k int PRIMARY KEY, u int UNIQUE, v text); CREATE TABLE bag (LIKE t)")
	for _, table := range []string{"t", "bag"} {
		b.from.Exec(t, fmt.Sprintf(`INSERT INTO %[1]s SELECT g, g, repeat('v', 1000) FROM generate_series(1, 6000) g;
			UPDATE %[1]s SET k = -k, u = -u; UPDATE %[1]s SET u = 6001 + u WHERE k < -10; DELETE FROM %[1]s WHERE k %% 3 = 0`, table))
	}
	b.requireSame()
}

func TestUpdateOfOtherColumnsDoesNotMoveARowWithAUniqueColumn(t *testing.T) {
	b := replica(t, "CREATE TABLE t (k int PRIMARY KEY, u text UNIQUE, n int); INSERT INTO t VALUES (1, 'a', 0)")
	b.from.Exec(t, "UPDATE t SET n = 1")
	b.requireSame()
	// A row that was deleted and inserted would leave a second entry in the index.
	b.to.Script(t, tamper+"CREATE EXTENSION pageinspect;")
	require.Equal(t, "1", b.to.Query(t, "SELECT count(*) FROM bt_page_items('t_u_key', 1)"))
}

func TestMissingRowStopsTheReplicaAfterTheTransactionsBeforeIt(t *testing.T) {
	b := replica(t, "CREATE TABLE t (k int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0)")
	b.to.Script(t, tamper+"DELETE FROM t WHERE k = 2;")
	for _, sql := range []string{"UPDATE t SET n = 1 WHERE k = 1", "UPDATE t SET n = 2", "INSERT INTO t VALUES (3, 3)"} {
		b.from.Exec(t, sql)
		require.NoError(t, b.source.Flush(t.Context()))
	}

	for range 2 {
		err := b.catchUp()
		require.ErrorIs(t, err, apply.ErrMismatch)
		require.ErrorContains(t, err, "update public.t")
		require.Equal(t, "1|1", b.to.Query(t, "TABLE t"))
	}

	b.to.Script(t, tamper+"INSERT INTO t VALUES (2, 0);")
	b.requireSame()
}

func TestOverwriteRenewsOnlyAReplicaThatHadStopped(t *testing.T) {
	b := replica(t, "CREATE TABLE t (k int PRIMARY KEY)")
	restart := func() {
		require.NoError(t, b.target.Close())
		var err error
		b.target, err = b.to.OpenEngine(true, nil).OpenTarget(t.Context())
		require.NoError(t, err)
	}
	restart()
	b.from.Exec(t, "INSERT INTO t VALUES (1)")
	b.from.Exec(t, "SELECT lo_create(7)")
	for range 2 {
		require.ErrorContains(t, b.catchUp(), "gained large objects, which cannot be replicated; to fetch what differs, run replagent verify --repair")
	}
	require.Equal(t, "1", b.to.Query(t, "TABLE t"))
	b.from.Exec(t, "SELECT lo_unlink(7); CREATE INDEX fresh ON t (k)")

	restart()

	holding, err := b.target.Recover(t.Context(), b.journal, &b.work)
	require.NoError(t, err)
	require.Equal(t, replication.Diverged, holding.Contents)
	require.True(t, b.send(never))
	require.Equal(t, "fresh", b.to.Query(t, "SELECT to_regclass('fresh')"))
	b.requireSame()
}

func TestNewCopyReplacesEveryKindOfObject(t *testing.T) {
	const objects = `
		CREATE SCHEMA s; CREATE EXTENSION citext; CREATE TYPE s.mood AS ENUM ('low'); CREATE TYPE s.pair AS (a int, b s.mood);
		CREATE TYPE span AS RANGE (subtype = float8); CREATE DOMAIN s.small AS int CHECK (VALUE < 9); CREATE SEQUENCE s.counter;
		CREATE TABLE s.t (k serial PRIMARY KEY, g int GENERATED ALWAYS AS IDENTITY, c citext, p s.pair) PARTITION BY RANGE (k);
		CREATE TABLE rest PARTITION OF s.t DEFAULT; CREATE STATISTICS s.st ON k, g FROM rest; INSERT INTO s.t (c) VALUES ('a');
		CREATE VIEW v AS TABLE s.t; CREATE MATERIALIZED VIEW m AS TABLE v; CREATE COLLATION s.plain FROM "C";
		CREATE FUNCTION f(int, int) RETURNS int RETURN $1 + $2; CREATE AGGREGATE total(int) (sfunc = f, stype = int, initcond = 0);
		CREATE OPERATOR s.### (leftarg = int, rightarg = int, function = f); CREATE PROCEDURE p() LANGUAGE sql AS '';
		CREATE CAST (s.mood AS int) WITH INOUT; CREATE TEXT SEARCH CONFIGURATION s.words (COPY = english);
		CREATE FOREIGN DATA WRAPPER w; CREATE SERVER far FOREIGN DATA WRAPPER w; CREATE FOREIGN TABLE ft (a int) SERVER far;
		CREATE USER MAPPING FOR PUBLIC SERVER far;
		CREATE FUNCTION e() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END'; CREATE EVENT TRIGGER e ON sql_drop EXECUTE FUNCTION e();
		ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC; ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
		ALTER DEFAULT PRIVILEGES IN SCHEMA s GRANT USAGE ON SEQUENCES TO PUBLIC;`
	b := replica(t, objects)
	renew := func(why copy.Reason) {
		b.beginFor(why)
		require.True(t, b.send(never))
		b.requireSameSchema()
	}
	renew(copy.ReasonBehind)
	require.Empty(t, b.target.SetAside(), "a replica that is equal has nothing to lose")

	b.to.Script(t, tamper+"CREATE TABLE report AS SELECT 1 a;")
	renew(copy.ReasonBehind)
	require.Len(t, b.target.SetAside(), 1)
	require.Contains(t, b.to.Output(t, "pg_restore", "--list", b.target.SetAside()[0].Path), "TABLE DATA public report")

	renew(copy.ReasonOverwrite)

	// A resync, too, can drop each of them.
	b.from = newDatabase(t)
	b.from.Exec(t, "CREATE TABLE other ()")
	b.stop()
	require.NoError(t, b.journal.Reset(stream.Position{Cluster: "test", Epoch: 2}))
	b.startSource()
	renew(copy.ReasonBehind)
}
