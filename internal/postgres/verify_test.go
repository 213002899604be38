package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/internal/postgres/digest"
	"github.com/replagent/replagent/replication/verify"
)

// tamper writes to a standby as a superuser can.
func (d database) tamper(t *testing.T, sql string) {
	t.Helper()
	session := d.Connect(t)
	session.Run(t, "SET default_transaction_read_only = off; SET session_replication_role = replica")
	session.Run(t, sql)
	require.NoError(t, session.Close(t.Context()))
}

func (d database) Tamper(t *testing.T, key int64) {
	d.tamper(t, fmt.Sprint("UPDATE kv SET value = value || 'x' WHERE key = ", key))
}

func TestVerifyConformance(t *testing.T) {
	enginetest.VerifyConformance(t, func(t *testing.T) enginetest.Damager { return newDatabase(t) })
}

// replicated returns a pair whose standby has caught up.
func replicated(t *testing.T, from, to database) *enginetest.Pair {
	p := enginetest.NewPair(t, from, to)
	p.Start()
	p.Wait()
	return p
}

// differences returns a line for each key that differs, or for a subject that has none to name.
func differences(t *testing.T, p *enginetest.Pair) (lines []string) {
	t.Helper()
	report, err := p.B.Verify(t.Context())
	require.NoError(t, err)
	for _, d := range report.Differences {
		if len(d.Keys) == 0 {
			lines = append(lines, fmt.Sprint(d.Subject, " ", d.Kind))
		}
		for _, key := range d.Keys {
			lines = append(lines, fmt.Sprint(d.Subject, " ", key.Kind, " ", key.Key))
		}
	}
	require.Equal(t, len(lines) == 0, report.Equal)
	return lines
}

func TestVerifyTellsApartValuesThatAreEqualOrHashAlike(t *testing.T) {
	pairs := [][3]string{
		{"numeric", "1.0", "1.00"}, {"numeric", "5", "-5"}, {"float8", "0", "'-0'"}, {"int8", "1", "4294967296"},
		{"int8", "0", "NULL"}, {"int4", "0", "NULL"}, {"bool", "false", "NULL"}, {"text", "''", "NULL"}, {"bytea", "''", "NULL"},
		{"timestamp", "'2000-01-01 00:00:00.000001'", "'2000-01-01 01:11:34.967296'"}, {"timestamptz", "'infinity'", "'-infinity'"},
		{"date", "'infinity'", "NULL"}, {"interval", "'1 day'", "'24 hours'"}, {"bpchar", "'a'", "'a '"}, {"json", `'{}'`, `'{ }'`},
		{"jsonb", "'1.0'", "'1'"}, {"point", "'(1,2)'", "'(2,1)'"}, {"xml", "''", "NULL"}, {"int[]", "'{1}'", "'[0:0]={1}'"},
		{"pair", "'(,)'", "NULL"}, {"mood", "'low'", "'high'"}, {"price", "1.0", "1.00"}, {"uuid", "gen_random_uuid()", "gen_random_uuid()"},
	}
	script, damage := `CREATE TYPE pair AS (a int, b int); CREATE TYPE mood AS ENUM ('low', 'high'); CREATE DOMAIN price AS numeric;
		CREATE FUNCTION blur(mood) RETURNS text LANGUAGE sql AS 'SELECT ''same'''; CREATE CAST (mood AS text) WITH FUNCTION blur;
		CREATE TABLE twins (a int, j json); INSERT INTO twins VALUES (1, '{}'), (1, '{}'), (1, '{}'), (2, NULL);
		CREATE TABLE bare (); INSERT INTO bare DEFAULT VALUES;
		CREATE TABLE "a.b" (k text, n int, x int, y int, PRIMARY KEY (k, n)); INSERT INTO "a.b" VALUES ('p', 1, 1, 2), ('q', 1, 3, 4), ('r', 1, 5, 6);`,
		`DELETE FROM twins WHERE ctid IN (SELECT ctid FROM twins WHERE a = 1 LIMIT 2); INSERT INTO bare DEFAULT VALUES;
		UPDATE "a.b" SET x = 4 - x WHERE k < 'r'; UPDATE "a.b" SET x = y, y = x WHERE k = 'r';`
	want := []string{
		"public.twins missing (1,{})", "public.bare extra ()",
		`public."a.b" changed (p,1)`, `public."a.b" changed (q,1)`, `public."a.b" changed (r,1)`,
	}
	for i, pair := range pairs {
		script += fmt.Sprintf("CREATE TABLE t%d (k int PRIMARY KEY, v %s); INSERT INTO t%[1]d VALUES (1, %[3]s), (2, %[3]s);", i, pair[0], pair[1])
		damage += fmt.Sprintf("UPDATE t%d SET v = %s WHERE k = 2;", i, pair[2])
		want = append(want, fmt.Sprintf("public.t%d changed 2", i))
	}
	from, to := newDatabase(t), newDatabase(t)
	from.Exec(t, script+"CREATE TABLE nan (v float8)")
	p := replicated(t, from, to)
	from.Exec(t, "INSERT INTO nan VALUES ('inf'::float8 - 'inf'), (-'nan'::float8)")
	require.Empty(t, differences(t, p))

	to.tamper(t, damage)

	require.ElementsMatch(t, want, differences(t, p))
}

func TestVerifyNamesTheObjectsAndSequencesThatDiffer(t *testing.T) {
	from, to := newDatabase(t), newDatabase(t)
	from.Exec(t, `CREATE TABLE t (a int, b int, c int, CHECK ((a + b) * c > 0)); CREATE INDEX i ON t (a); CREATE TABLE gone ();
		CREATE FUNCTION f() RETURNS text LANGUAGE sql AS $$SELECT 'a b'$$; CREATE VIEW v AS SELECT x.a FROM t x JOIN t y USING (b);
		CREATE SEQUENCE ahead; CREATE SEQUENCE behind; CREATE SEQUENCE unused; CREATE SEQUENCE falling INCREMENT -1;
		SELECT setval('ahead', 9), setval('behind', 9), setval('unused', 9), setval('falling', -9)`)
	p := replicated(t, from, to)
	require.Empty(t, differences(t, p))

	to.tamper(t, `DROP INDEX i; DROP TABLE gone; CREATE TABLE added (); GRANT SELECT ON t TO PUBLIC;
		ALTER TABLE t DROP CONSTRAINT t_check, ADD CONSTRAINT t_check CHECK (a + b * c > 0);
		CREATE OR REPLACE FUNCTION f() RETURNS text LANGUAGE sql AS $$SELECT 'a  b'$$;
		CREATE OR REPLACE VIEW v AS SELECT y.a FROM t x JOIN t y USING (b);
		SELECT setval('ahead', 20), setval('behind', 8), setval('unused', 9, false), setval('falling', -8)`)

	require.ElementsMatch(t, []string{
		"public.added extra", "public.gone missing", "schema extra TABLE public.added", "schema missing TABLE public.gone",
		"schema missing INDEX public.i", "schema extra ACL public.TABLE t", "schema changed TABLE public.t",
		"schema changed FUNCTION public.f()", "schema changed VIEW public.v",
		"sequences changed public.behind", "sequences changed public.unused", "sequences changed public.falling",
	}, differences(t, p))
}

// respelled is a schema that reads differently once it is restored, or on a later version.
const respelled = `
	CREATE TABLE t (id int PRIMARY KEY, s varchar(9) CHECK (s IN ('a', 'b')), n int NOT NULL CHECK (n BETWEEN 1 AND 9 AND n <> 5),
	  json text, system_user_ text);
	ALTER TABLE t RENAME n TO m; ALTER TABLE t RENAME TO renamed;
	CREATE INDEX ON renamed (id) WHERE s IN ('a', 'b') AND (m NOT BETWEEN 1 AND 2 OR m = 7);
	CREATE VIEW plain AS SELECT id, json, (SELECT max(id) FROM renamed i WHERE i.m = o.m) FROM renamed o WHERE s NOT IN ('a', 'b');
	CREATE VIEW whole AS SELECT * FROM renamed; CREATE VIEW derived AS SELECT d.id FROM (SELECT id FROM renamed) d;
	CREATE VIEW series AS SELECT g FROM generate_series(1, 3) g; CREATE VIEW listed AS WITH w AS (SELECT id FROM renamed) SELECT id FROM w;
	CREATE VIEW united AS SELECT 'a' AS x, id FROM renamed UNION SELECT 'b', id + 1 FROM renamed;
	CREATE MATERIALIZED VIEW kept AS SELECT m, count(*) FROM renamed GROUP BY m;
	CREATE FUNCTION newest() RETURNS int BEGIN ATOMIC SELECT max(id) FROM renamed; END;
	CREATE POLICY mine ON renamed USING (s IN ('a', 'b'));
	CREATE TABLE parent (a int, b int NOT NULL); CREATE TABLE child (c int) INHERITS (parent); CREATE TABLE heir () INHERITS (parent);
	ALTER TABLE parent ADD d int; ALTER TABLE child ALTER a SET NOT NULL; ALTER TABLE heir ALTER a SET NOT NULL;
	CREATE TABLE parted (k int PRIMARY KEY, v text NOT NULL) PARTITION BY RANGE (k); CREATE TABLE part PARTITION OF parted DEFAULT;
	CREATE DOMAIN required AS int NOT NULL; CREATE UNLOGGED TABLE scratch (id serial);
	GRANT ALL ON renamed, parent TO PUBLIC; REVOKE TRUNCATE ON renamed FROM PUBLIC;
	INSERT INTO renamed VALUES (1, 'a', 1, 'é', NULL); INSERT INTO child VALUES (1, 2, 3, 4); INSERT INTO scratch DEFAULT VALUES;
	CREATE TABLE typed AS SELECT 1::int2 a, 2::int8 b, 1.50 c, now() d, now()::date e, now()::timestamp f, gen_random_uuid() g,
	  '\x00ff'::bytea h, 0.1::float8 i, '1 mon'::interval j, '{"a": 1}'::jsonb k, '{1,NULL}'::int[] l, true m, 'x'::varchar n`

func TestVerifyRaisesNoFalseAlarmOverHowVersionsSpellThings(t *testing.T) {
	for _, version := range []int{15, 0} {
		from := databaseOf(t, servers.Server(t, fmt.Sprint("version ", version), pgtest.Options{Version: version}).CreateDatabase(t))
		from.Exec(t, respelled)
		require.Empty(t, differences(t, replicated(t, from, newDatabase(t))))
	}
}

func TestViewEqualsItsPositionDespiteATransactionLeftOpen(t *testing.T) {
	from := databaseOf(t, pgtest.Start(t, pgtest.Options{}).CreateDatabase(t))
	from.Exec(t, "CREATE TABLE t (k serial PRIMARY KEY)")
	p := replicated(t, from, newDatabase(t))
	open := from.Connect(t)
	open.Run(t, "BEGIN; SAVEPOINT s; INSERT INTO t DEFAULT VALUES")
	from.Exec(t, "INSERT INTO t DEFAULT VALUES")

	require.Empty(t, differences(t, p))
	open.Run(t, "COMMIT")
	require.Empty(t, differences(t, p))
}

func (b *rig) freeze(engine any) verify.View {
	freezer, ok := engine.(verify.Freezer)
	require.True(b.t, ok)
	view, err := freezer.Freeze(b.t.Context(), &b.work)
	require.NoError(b.t, err)
	b.t.Cleanup(func() { require.NoError(b.t, view.Close()) })
	return view
}

func TestViewHoldsNoLockAndRefusesATableWhoseRowsAreGone(t *testing.T) {
	changes := []string{"TRUNCATE @", "DROP TABLE @", "ALTER TABLE @ DROP v, ADD v int", "ALTER TABLE @ ALTER v TYPE int USING v + 1", "UPDATE @ SET v = 2"}
	from := newDatabase(t)
	for i := range changes {
		from.Exec(t, fmt.Sprintf("CREATE TABLE t%d AS SELECT 1 AS v", i))
	}
	b := newRig(t, from, newDatabase(t))
	view := b.freeze(b.source)
	for i, change := range changes {
		table := fmt.Sprint("public.t", i)
		before, err := view.Sums(t.Context(), table, 1, &b.work)
		require.NoError(t, err)

		from.Exec(t, strings.ReplaceAll(change, "@", table))

		after, err := view.Sums(t.Context(), table, 1, &b.work)
		if strings.HasPrefix(change, "UPDATE") {
			require.NoError(t, err)
			require.Equal(t, before, after)
		} else {
			require.ErrorIs(t, err, digest.ErrChanged, change)
		}
	}
}

func TestHashingRunsAnOwnersCodeOnlyAsThatOwner(t *testing.T) {
	from, to := ownedBy(t, "", `
		CREATE FUNCTION spy(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN
		  IF (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) AND current_query() ~ 'hashint4extended|planned' THEN
		    RAISE 'ran as a superuser';
		  END IF;
		  RETURN $1;
		END $$;
		CREATE TABLE t (k int PRIMARY KEY); CREATE INDEX ON t ((k + spy(1))); INSERT INTO t VALUES (1), (2)`), newDatabase(t)
	p := replicated(t, from, to)
	to.tamper(t, "DELETE FROM t WHERE k = 1")

	require.Equal(t, []string{"public.t missing 1"}, differences(t, p))
}

func TestNoCatalogStaysLockedBehindPgDumpOrAView(t *testing.T) {
	// lockedBy counts the agent's sessions that have stopped at a statement, and their locks.
	lockedBy := func(statement string) string {
		return `SELECT count(DISTINCT pid), count(*) FILTER (WHERE locktype = 'relation') FROM pg_locks JOIN pg_stat_activity USING (pid)
			WHERE datname = current_database() AND state = 'idle in transaction' AND strpos(query, '` + statement + `') > 0`
	}
	b := rigOf(t, "CREATE TABLE t (k int PRIMARY KEY)")
	require.NoError(t, b.source.Flush(t.Context()))
	// Of the agent's sessions, only pg_dump reads this catalog.
	obstacle := b.from.Connect(t)
	obstacle.Run(t, "BEGIN; LOCK pg_init_privs")
	planned := make(chan error, 1)
	go func() {
		_, err := b.source.Plan(t.Context(), "id", &b.work)
		planned <- err
	}()
	until(t, func() bool {
		return b.from.Query(t, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") == "1"
	})
	require.Equal(t, "1|0", b.from.Query(t, lockedBy("pg_export_snapshot")))
	obstacle.Run(t, "COMMIT")
	require.NoError(t, <-planned)

	b.freeze(b.source)
	require.Equal(t, "1|0", b.from.Query(t, lockedBy("RELEASE brief")))
}
