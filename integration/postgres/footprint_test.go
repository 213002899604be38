package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

// identities has a table for each replica identity that cannot name a row.
const identities = `
	CREATE TABLE t(a int); CREATE TABLE d(a int PRIMARY KEY DEFERRABLE);
	CREATE TABLE n(a int PRIMARY KEY); ALTER TABLE n REPLICA IDENTITY NOTHING;
	CREATE TABLE f(a int); ALTER TABLE f REPLICA IDENTITY FULL;
	INSERT INTO t VALUES (1); INSERT INTO d VALUES (1); INSERT INTO n VALUES (1); INSERT INTO f VALUES (1);`

func TestTablesWithoutAUsableKeyKeepAcceptingWrites(t *testing.T) {
	t.Parallel()
	p := newPair(t).replicate(identities)

	p.source.Exec(t, "UPDATE t SET a = 2; UPDATE d SET a = 2; DELETE FROM n; UPDATE f SET a = 2")

	p.requireSameRows()
	for _, table := range []string{"public.t", "public.d", "public.n"} {
		require.Regexp(t, "(?i)identity.*"+table, p.primary.Log())
	}
}

func TestTableThatLosesItsKeyKeepsAcceptingWrites(t *testing.T) {
	t.Parallel()
	p := newPair(t).replicate(keyed + "INSERT INTO t VALUES (1);")
	p.source.Exec(t, "ALTER TABLE t DROP CONSTRAINT t_pkey")
	awaitRows(t, p.source, "UPDATE t SET id = 2 RETURNING id", "2")
}

func TestStartingBehindALockDoesNotQueueTheApplication(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.source.Exec(t, "CREATE TABLE t(id int); INSERT INTO t VALUES (1)")
	report := p.source.Connect(t)
	pid := report.Run(t, "SELECT pg_backend_pid()")
	report.Run(t, "BEGIN; TABLE t")
	p.primary = harness.NewPrimary(t, p.primaryOptions)
	p.primary.Start()
	p.start()

	p.primary.AwaitStatus("the blocking pid", waitingOn("public.t", pid))
	for range 5 {
		p.source.Exec(t, "SET lock_timeout = '30s'; UPDATE t SET id = id + 1")
	}
	report.Run(t, "COMMIT")

	p.requireIDs("6")
}

func detach(t *testing.T, agent *harness.Agent) {
	t.Helper()
	result := agent.Run("detach")
	require.Zero(t, result.Code, result.Stderr)
}

// footprint is all that an agent could leave in a database.
func footprint(t *testing.T, db pgtest.Database) string {
	t.Helper()
	return db.SchemaDump(t) + db.Query(t, `
		SELECT slot_name FROM pg_replication_slots WHERE database = current_database() ORDER BY 1;
		SELECT setconfig FROM pg_db_role_setting s JOIN pg_database d ON d.oid = setdatabase WHERE datname = current_database()`)
}

func TestDetachLeavesBothDatabasesAsTheSourceWas(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.source.Script(t, identities+"CREATE TABLE s(id serial PRIMARY KEY); INSERT INTO s DEFAULT VALUES;")
	before := footprint(t, p.source)
	p.start()
	p.standby.CatchUp()
	require.NotEqual(t, before, footprint(t, p.source))
	require.Equal(t, 1, p.primary.Run("detach").Code, "detach under a running agent")
	// The original identities must be remembered across starts.
	restart(p.primary)
	p.requireSameRows()
	p.standby.Stop()
	p.stopPrimary()

	for range 2 {
		detach(t, p.primary)
		detach(t, p.standby)
		require.Equal(t, before, footprint(t, p.source))
		require.Equal(t, before, footprint(t, p.target))
	}
	pgtest.RequireSameRows(t, p.source, p.target)
	p.target.Exec(t, "UPDATE t SET a = 3; INSERT INTO s DEFAULT VALUES")
}

func TestDetachSparesItsNeighbours(t *testing.T) {
	t.Parallel()
	p, neighbour := newPair(t), newPair(t).replicate(keyed)
	p.source.Exec(t, keyed+"CREATE PUBLICATION replagent_of_the_user FOR TABLE t")
	p.startPrimary()
	similar := p.source.Query(t, "SELECT slot_name"+ownSlot) + "2"
	p.stopPrimary()
	p.source.Exec(t, "SELECT pg_create_logical_replication_slot('"+similar+"', 'pgoutput')")

	detach(t, p.primary)

	require.Equal(t, similar, p.source.Query(t, "SELECT slot_name"+ownSlot))
	require.Equal(t, "replagent_of_the_user", p.source.Query(t, "SELECT pubname FROM pg_publication"))
	neighbour.source.Exec(t, "INSERT INTO t VALUES (1)")
	neighbour.requireIDs("1")
	neighbour.requireOneCopy()
}

func TestPrimaryThatLostItsDataDirectoryLeavesNoSlotBehind(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.source.Script(t, identities)
	before := footprint(t, p.source)
	p.startPrimary()
	p.stopPrimary()

	p.startPrimary()

	require.Equal(t, "1", p.source.Query(t, "SELECT count(*)"+ownSlot))
	p.stopPrimary()
	detach(t, harness.NewPrimary(t, p.primaryOptions))
	require.Equal(t, before, footprint(t, p.source))
}

func TestOnlyChosenTablesReplicate(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.primaryOptions.Settings = p.primaryOptions.Settings.With(harness.Settings{
		"tables.include": "[public.*, sales.orders]", "tables.exclude": "[public.secret_*]",
	})
	p.replicate(`CREATE SCHEMA sales;
		CREATE TABLE secret_keys(id int PRIMARY KEY); CREATE TABLE secret_log(id int); CREATE TABLE sales.leads(id int);
		CREATE TABLE t(id int PRIMARY KEY REFERENCES secret_keys); CREATE TABLE sales.orders(id int); CREATE VIEW recent AS TABLE secret_log;
		INSERT INTO secret_keys VALUES (1), (2); INSERT INTO secret_log VALUES (1); INSERT INTO sales.leads VALUES (1);
		INSERT INTO t VALUES (1); INSERT INTO sales.orders VALUES (1);`)

	p.source.Exec(t, `INSERT INTO t VALUES (2); UPDATE sales.orders SET id = 2; UPDATE secret_log SET id = 2; INSERT INTO sales.leads VALUES (2);
		ALTER TABLE sales.leads ADD note text; CREATE TABLE secret_new AS SELECT 1`)

	p.standby.CatchUp()
	source, target := p.source.Digests(t), p.target.Digests(t)
	for table, digest := range source {
		if table == "public.t" || table == "sales.orders" {
			require.Equal(t, digest, target[table], table)
		} else {
			require.Contains(t, []string{"", "0 rows, hash 0"}, target[table], table)
		}
	}
	require.Equal(t, "d", p.source.Query(t, "SELECT relreplident FROM pg_class WHERE relname = 'secret_log'"))
}
