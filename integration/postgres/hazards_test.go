package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/postgres"
	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/replication"
)

// requireSameOrStopped allows either honest outcome of a change that may be
// beyond the agent: an exact replica, or one that says it has stopped.
func (p *pair) requireSameOrStopped() {
	p.t.Helper()
	for range 60 {
		if p.standby.Run("wait", "--timeout", "2s").Code == 0 {
			pgtest.RequireSameRows(p.t, p.source, p.target)
			return
		}
		if s := p.standby.Status(); s.State == replication.StateStopped && s.LastError != "" {
			return
		}
	}
	require.FailNow(p.t, "the standby neither caught up nor stopped")
}

func TestChangesThatUndoThemselvesLeaveNoSilentDifference(t *testing.T) {
	t.Parallel()
	const (
		swapTables  = "ALTER TABLE t RENAME TO x; ALTER TABLE other RENAME TO t; ALTER TABLE x RENAME TO other;"
		swapColumns = "ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b;"
		swapLabels  = "ALTER TYPE mood RENAME VALUE 'low' TO 'x'; ALTER TYPE mood RENAME VALUE 'high' TO 'low'; ALTER TYPE mood RENAME VALUE 'x' TO 'high';"
		insert      = "INSERT INTO t VALUES (2, 'a', 'b', 'low');"
		update      = "UPDATE t SET a = 'changed';"
	)
	for name, script := range map[string]string{
		"tables swap names":  swapTables + insert + swapTables,
		"columns swap names": swapColumns + insert + swapColumns,
		"labels swap names":  swapLabels + insert + swapLabels,
		"table renamed":      "ALTER TABLE t RENAME TO x; DELETE FROM x; ALTER TABLE x RENAME TO t;",
		"column added":       "ALTER TABLE t ADD x int;" + update + "ALTER TABLE t DROP x;",
		"key dropped":        "ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1, 'twin'); ALTER TABLE t REPLICA IDENTITY FULL; DELETE FROM t WHERE a = 'a'; ALTER TABLE t ADD PRIMARY KEY (id), REPLICA IDENTITY DEFAULT;",
		"table unpublished":  "ALTER PUBLICATION replagent DROP TABLE t;" + update + "ALTER PUBLICATION replagent ADD TABLE t;",
		"updates left out":   "ALTER PUBLICATION replagent SET (publish = 'insert');" + update + "ALTER PUBLICATION replagent SET (publish = 'insert, update, delete, truncate');",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t).replicate(`CREATE TYPE mood AS ENUM ('low', 'high');
				CREATE TABLE t(id int PRIMARY KEY, a text, b text, m mood); CREATE TABLE other (LIKE t INCLUDING ALL);
				INSERT INTO t VALUES (1, 'a', 'b', 'low');`)
			p.stopPrimary()
			p.source.Script(t, script)
			p.primary.Start()
			p.requireSameOrStopped()
		})
	}
}

func TestStagingTablesThatAreTruncatedAllTheTimeStopNothing(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.source.Script(t, numbers+"CREATE TABLE a(id serial PRIMARY KEY); CREATE TABLE z(id int); CREATE MATERIALIZED VIEW m AS TABLE a;")
	p.replicateUnder(`TRUNCATE z; INSERT INTO z VALUES (:n); TRUNCATE a RESTART IDENTITY; INSERT INTO a DEFAULT VALUES;
		REFRESH MATERIALIZED VIEW m; CREATE TEMP TABLE scratch(id serial PRIMARY KEY) ON COMMIT DROP; SELECT pg_sleep(0.02)`)
}

func TestLongLoadOfOneTableHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, ownServer(t), sharedTarget(t)).replicate(keyed + "CREATE TABLE staging(id serial); CREATE TABLE small(id int);")
	p.source.Connect(t).Run(t, "BEGIN; TRUNCATE staging RESTART IDENTITY; INSERT INTO staging DEFAULT VALUES")

	p.source.Exec(t, "TRUNCATE small; INSERT INTO t VALUES (1)")
	awaitRows(t, p.target, "TABLE t", "1")

	restart(p.primary)
	p.source.Exec(t, "INSERT INTO t VALUES (2)")
	awaitRows(t, p.target, "TABLE t", "1\n2")
}

func TestWhatLiesOutsideTheDatabaseIsMadeOrDoneWithout(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, ownServer(t, "allow_in_place_tablespaces = on"), ownServer(t))
	p.replicate(`CREATE TABLESPACE fast LOCATION '';
		CREATE ROLE "Owner ""1"""; CREATE ROLE reader LOGIN PASSWORD 'x'; CREATE ROLE auditor; CREATE ROLE maker; CREATE ROLE columnist;
		CREATE TABLE t(id int PRIMARY KEY USING INDEX TABLESPACE fast) TABLESPACE fast; INSERT INTO t VALUES (1);
		ALTER TABLE t OWNER TO "Owner ""1"""; GRANT SELECT ON t TO reader WITH GRANT OPTION; GRANT UPDATE (id) ON t TO columnist;
		SET ROLE reader; GRANT SELECT ON t TO auditor; RESET ROLE;
		CREATE POLICY audit ON t TO auditor USING (true); ALTER DEFAULT PRIVILEGES FOR ROLE maker GRANT SELECT ON TABLES TO reader;
		ALTER SCHEMA public OWNER TO maker; REVOKE ALL ON SCHEMA public FROM PUBLIC; CREATE PUBLICATION own FOR ALL TABLES;
		CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no DDL here''; END';
		CREATE EVENT TRIGGER frozen ON ddl_command_start WHEN TAG IN ('CREATE TABLE', 'CREATE INDEX', 'CREATE FUNCTION') EXECUTE FUNCTION refuse();`)

	p.source.Exec(t, "INSERT INTO t VALUES (2)")

	p.requireSameRows()
	require.Equal(t, postgres.ApplicationSchema(t, p.source, "--no-tablespaces"), postgres.ApplicationSchema(t, p.target, "--no-tablespaces"))
	require.Equal(t, "f", p.target.Query(t, "SELECT rolcanlogin FROM pg_roles WHERE rolname = 'reader'"))
}

func TestNamesAndValuesInALegacyEncoding(t *testing.T) {
	t.Parallel()
	p := newPair(t, "ENCODING 'LATIN1' TEMPLATE template0")
	p.replicate(`\encoding UTF8
		CREATE TYPE état AS ENUM ('prêt'); CREATE TABLE café(clé text PRIMARY KEY, e état); CREATE TABLE thé(é text);
		INSERT INTO café VALUES ('à', 'prêt'); INSERT INTO thé VALUES ('ÿ');`)
	p.source.Script(t, "\\encoding UTF8\nUPDATE café SET clé = 'è'; UPDATE thé SET é = 'ß';")
	p.requireSame()
}

func TestTargetRestoredFromABackupCatchesUp(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, sharedSource(t), ownServer(t)).replicate("CREATE TABLE t(id int); INSERT INTO t VALUES (1);")
	rewind := p.target.Server.Snapshot(t)
	p.source.Exec(t, "INSERT INTO t VALUES (2)")
	p.requireIDs("1 2")

	rewind()

	p.requireIDs("1 2")
}
