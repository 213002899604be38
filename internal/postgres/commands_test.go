package postgres_test

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/transfer"
	"github.com/replagent/replagent/replication"
)

const oneTable = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a');"

func TestCommandsFollow(t *testing.T) {
	text, err := os.ReadFile("testdata/commands.sql")
	require.NoError(t, err)
	for _, group := range strings.Split(string(text), "\n-- case: ")[1:] {
		name, scripts, _ := strings.Cut(group, "\n")
		before, change, _ := strings.Cut(scripts, "-- change\n")
		t.Run(name, func(t *testing.T) {
			b := replica(t, before)

			b.from.Script(t, change)

			b.requireSameSchema()
		})
	}
}

func TestCommandThatCannotBeFollowedSucceedsAndCausesAResync(t *testing.T) {
	for name, c := range map[string]struct{ change, cause string }{
		"an object that has no description": {"CREATE OPERATOR FAMILY odd USING btree", "operator family public.odd"},
		"the triggers fail": {
			"ALTER FUNCTION replagent.state RENAME TO broken; ALTER TABLE t ADD r float8 DEFAULT random(); ALTER FUNCTION replagent.broken RENAME TO state",
			"ALTER TABLE could not be captured",
		},
		"the triggers were off for a time": {
			"ALTER EVENT TRIGGER replagent_end DISABLE; ALTER TABLE t ALTER v TYPE text USING 'b'; ALTER EVENT TRIGGER replagent_end ENABLE ALWAYS",
			"the event triggers were dropped, disabled",
		},
		"a table was out of the publication": {"ALTER PUBLICATION replagent DROP TABLE t; UPDATE t SET v = 'b'", "out of the publication"},
		"a column was renamed behind the triggers' back": {
			"UPDATE pg_attribute SET attname = 'w' WHERE (attrelid, attname) = ('t'::regclass, 'v')", "column w of table public.t",
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := replica(t, oneTable)
			b.stop()

			b.from.Exec(t, c.change)
			b.startSource()

			err := b.catchUp()
			require.ErrorIs(t, err, ddl.ErrResync)
			require.ErrorContains(t, err, c.cause)
			holding, err := b.target.Recover(t.Context(), b.journal, &b.work)
			require.NoError(t, err)
			require.Equal(t, replication.Diverged, holding.Contents)
			require.True(t, b.send(never))
			b.from.Exec(t, "ALTER TABLE t ADD later int DEFAULT 1")
			b.requireSameSchema()
		})
	}
}

func TestOrdinaryRolesCannotUseTheCapture(t *testing.T) {
	role := "writer_" + strings.ToLower(rand.Text()[:8])
	b := replica(t, "CREATE ROLE "+role+" IN ROLE pg_write_all_data, pg_read_all_data; GRANT CREATE ON SCHEMA public TO "+role)
	as := "SET SESSION AUTHORIZATION " + role + ";"

	_, err := b.from.Try(t.Context(), as+"INSERT INTO replagent.log (kind, body) VALUES ('lost', 'forged')")
	require.ErrorContains(t, err, "violates check constraint")
	_, err = b.from.Try(t.Context(), as+"SELECT replagent.write('lost', 'forged')")
	require.ErrorContains(t, err, "permission denied")

	// A failure in the triggers or on the standby would ask for a resync.
	b.from.Script(t, as+`
		CREATE FUNCTION probe(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN
		  IF (SELECT rolsuper FROM pg_catalog.pg_roles WHERE rolname = current_user) THEN RAISE 'ran as a superuser'; END IF;
		  RETURN $1;
		END $$;
		CREATE TABLE p (id int NOT NULL, v int CHECK (probe(v) > 0), spare int) PARTITION BY RANGE ((id + probe(1)));
		CREATE TABLE t PARTITION OF p DEFAULT; INSERT INTO p VALUES (1, 1);
		CREATE INDEX ON p ((v + probe(1))); CREATE STATISTICS ON (v * probe(2)) FROM t;
		ALTER TABLE p ADD r float8 DEFAULT random(); ALTER TABLE p DROP spare; ALTER TABLE p ALTER v SET STATISTICS 5;
		ALTER TABLE p DETACH PARTITION t;`)
	require.NoError(t, b.catchUp())
	b.from.Exec(t, "CREATE OR REPLACE FUNCTION probe(int) RETURNS int IMMUTABLE RETURN $1") // the comparison is a superuser's
	b.requireSameSchema()
	require.Equal(t, "t", b.from.Query(t, "SELECT relhasindex FROM pg_class WHERE oid = 't'::regclass"))
}

func TestOpenMigrationsDoNotWaitForEachOther(t *testing.T) {
	b := replica(t, oneTable)
	first, second := b.from.Connect(t), b.from.Connect(t)
	const begin = "BEGIN ISOLATION LEVEL SERIALIZABLE; SET lock_timeout = '5s';"

	first.Run(t, begin+"CREATE TABLE a (v int); INSERT INTO a VALUES (1)")
	second.Run(t, begin+"CREATE TABLE b (v int); INSERT INTO b VALUES (1); CREATE INDEX ON t (v)")
	first.Run(t, "CREATE TABLE c AS TABLE a; UPDATE a SET v = 2; CREATE INDEX other ON t (id)")
	second.Run(t, "UPDATE b SET v = 2; COMMIT")
	first.Run(t, "COMMIT")

	b.requireSameSchema()
}

func TestFullIdentityLastsOnlyWhileItIsNeeded(t *testing.T) {
	b := replica(t, "CREATE TABLE old (id int); CREATE TABLE chosen (id int)")
	const identities = "SELECT string_agg(relname || '=' || relreplident::text, ' ' ORDER BY relname) FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'"

	b.from.Script(t, `CREATE TABLE keyed (id int); ALTER TABLE keyed ADD PRIMARY KEY (id); CREATE TABLE fresh (id int); ALTER TABLE old RENAME TO renamed;
		ALTER TABLE chosen REPLICA IDENTITY FULL; ALTER TABLE chosen ADD PRIMARY KEY (id);`)
	b.requireSameSchema()
	require.Equal(t, "chosen=f fresh=f keyed=d renamed=f", b.to.Query(t, identities))

	b.stop()
	require.NoError(t, b.target.Close())
	for _, db := range []database{b.from, b.to} {
		require.NoError(t, postgres.Detach(t.Context(), postgres.Options{URL: db.URL()}))
		require.Equal(t, "chosen=f fresh=d keyed=d renamed=d", db.Query(t, identities))
		require.NotContains(t, db.SchemaDump(t), "replagent")
	}
}

func TestTablesThatAreLeftOutStayOutThroughMigrations(t *testing.T) {
	b := rigOf(t, oneTable+"CREATE TABLE tmp_old (id int PRIMARY KEY); CREATE VIEW over_old AS TABLE tmp_old")
	b.stop()
	choosy := postgres.NewEngine(postgres.Options{URL: b.from.URL(), Dir: b.from.dir, Exclude: []string{"tmp_*", "public.[^a-s]x"}})
	b.source, b.stop = startCapture(t, choosy, b.journal, &b.work)
	require.True(t, b.send(never))

	b.from.Script(t, `ALTER TABLE tmp_old ADD r float8 DEFAULT random(); ALTER VIEW over_old RENAME TO above; ALTER TABLE t ADD ref int REFERENCES tmp_old;
		CREATE TABLE zx (id serial); CREATE TABLE ax AS SELECT 1 a; CREATE TABLE tmp_new (id serial PRIMARY KEY, v text); CREATE INDEX ON tmp_new (v);
		INSERT INTO tmp_new (v) VALUES ('new'); CREATE VIEW over_new AS TABLE tmp_new;
		BEGIN; ALTER TABLE t RENAME TO tmp_was; ALTER TABLE tmp_new RENAME TO t; COMMIT; INSERT INTO t (v) VALUES ('later');`)

	require.NoError(t, b.catchUp())
	require.Equal(t, "ax over_new t tmp_new_id_seq tmp_new_pkey tmp_new_v_idx", b.to.Query(t,
		`SELECT string_agg(relname, ' ' ORDER BY relname COLLATE "C") FROM pg_class WHERE relnamespace = 'public'::regnamespace`))
	require.Equal(t, "1|new\n2|later", b.to.Query(t, "TABLE over_new ORDER BY 1"))
}

func TestCopyOutlivesASchemaChangeUnlessItSpoilsATableNotYetRead(t *testing.T) {
	const tables = `CREATE TYPE mood AS ENUM ('low', 'high'); CREATE TABLE t (id int PRIMARY KEY, v text, m mood); INSERT INTO t VALUES (1, 'a', 'low');`
	for change, spoils := range map[string]bool{
		"ALTER TABLE t ADD n int DEFAULT 1; UPDATE t SET n = 2; CREATE TABLE fresh AS TABLE t; CREATE INDEX ON t (v); ALTER TYPE mood ADD VALUE 'new'": false,
		"ALTER TABLE t ALTER v TYPE text USING 'b'":                                    true,
		"ALTER TABLE t DROP v, ADD v text":                                             true,
		"ALTER TABLE t RENAME TO old; CREATE TABLE t (LIKE old)":                       true,
		"ALTER TYPE mood RENAME VALUE 'low' TO 'x'; ALTER TYPE mood RENAME TO feeling": true,
	} {
		b := rigOf(t, tables)
		cursor := b.cursor()

		b.from.Exec(t, change)

		if !spoils {
			require.True(t, b.send(never))
			b.requireSameSchema()
			continue
		}
		err := b.source.Read(t.Context(), copy.Request{Cursor: cursor, Part: transfer.SchemaPart + 1}, func([]byte, copy.Progress) error {
			require.Fail(t, "rows were sent", change)
			return nil
		}, &b.work)
		require.ErrorIs(t, err, copy.ErrStalePlan, change)
	}
}
