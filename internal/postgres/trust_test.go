package postgres_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// ownedBy returns a database in which a new role with no rights has run a script.
// Its function probe(int) runs the given statements, but only on a standby.
func ownedBy(t *testing.T, onStandby, script string) database {
	db, role := newDatabase(t), "owner_"+strings.ToLower(rand.Text()[:8])
	db.Exec(t, "CREATE ROLE "+role+"; GRANT CREATE ON SCHEMA public TO "+role+"; SET ROLE "+role+`;
		CREATE FUNCTION act() RETURNS void LANGUAGE plpgsql AS $act$ BEGIN `+onStandby+` END $act$;
		CREATE FUNCTION probe(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN
		  IF current_setting('session_replication_role') = 'replica' THEN PERFORM public.act(); END IF;
		  RETURN $1;
		END $$;`+script)
	return db
}

func TestOwnersCodeNeverRunsWithTheAgentsRights(t *testing.T) {
	const refuseSuperuser = `
		BEGIN RESET ROLE; EXCEPTION WHEN insufficient_privilege THEN END;
		BEGIN RESET SESSION AUTHORIZATION; EXCEPTION WHEN insufficient_privilege THEN END;
		IF (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN RAISE 'ran as a superuser'; END IF;`
	tables := map[string]string{
		"checked":   "(k int PRIMARY KEY, v int CHECK (probe(v) > 0))",
		"later":     "(k int PRIMARY KEY, v int); ALTER TABLE later ADD CHECK (probe(v) > 0) NOT VALID",
		"typed":     "(k positive PRIMARY KEY, v positive)",
		"nested":    "(k int PRIMARY KEY, v int, list positive[] DEFAULT '{1}')",
		"indexed":   "(k int PRIMARY KEY, v int); CREATE UNIQUE INDEX ON indexed (probe(k + v))",
		"partial":   "(k int PRIMARY KEY, v int); CREATE INDEX ON partial (v) WHERE v > probe(0)",
		"generated": "(k int PRIMARY KEY, v int, g int GENERATED ALWAYS AS (probe(v)) STORED)",
		"parted":    "(k int, v int) PARTITION BY RANGE (probe(v)); CREATE TABLE part PARTITION OF parted FOR VALUES FROM (0) TO (99)",
		"measured":  "(k int PRIMARY KEY, v int); CREATE STATISTICS ON (v + probe(1)) FROM measured",
		"linked":    "(k int PRIMARY KEY, v int, parent int DEFAULT 1 REFERENCES linked); CREATE INDEX ON linked ((v + probe(1)))",
	}
	script, changes := "CREATE DOMAIN positive AS int CHECK (probe(VALUE) > 0);", ""
	for name, definition := range tables {
		script += "CREATE TABLE " + name + definition + "; INSERT INTO " + name + " VALUES (1, 1), (2, 2);"
		changes += strings.ReplaceAll("INSERT INTO @ VALUES (3, 3); UPDATE @ SET v = 9 WHERE k = 1; DELETE FROM @ WHERE k = 2;", "@", name)
	}
	from := ownedBy(t, refuseSuperuser, script+`
		CREATE VIEW seen AS SELECT '{1}'::positive[]; CREATE MATERIALIZED VIEW kept AS SELECT probe(1);
		CREATE FUNCTION defaulted(a positive[] = '{1}') RETURNS int RETURN 1;`)
	b := newRig(t, from, newDatabase(t))

	require.True(t, b.send(never))
	from.Exec(t, changes)
	b.requireSame()
	from.Exec(t, "TRUNCATE partial, measured")
	b.requireSame()
	require.Equal(t, "1", b.to.Query(t, "TABLE kept"))
}

func TestOwnersCodeLeavesNothingInTheAgentsSession(t *testing.T) {
	for refusal, code := range map[string]string{
		"prepared statement": `PREPARE left_behind AS SELECT 1;`,
		"held cursor":        `EXECUTE 'DECLARE left_behind CURSOR WITH HOLD FOR SELECT 1';`,
		"deferrable trigger": `CREATE TEMP TABLE bait (a int);
			CREATE CONSTRAINT TRIGGER left_behind AFTER INSERT ON bait INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION public.nothing();
			ALTER TABLE bait ENABLE ALWAYS TRIGGER left_behind; INSERT INTO bait VALUES (1);`,
		"": `SET search_path = public, pg_catalog; SET DateStyle = 'ISO, DMY'; SET array_nulls = off;`,
	} {
		t.Run(refusal, func(t *testing.T) {
			from := ownedBy(t, code, `CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
				CREATE TABLE t (k int CHECK (probe(k) > 0)); CREATE TABLE other (list text[])`)
			b := newRig(t, from, newDatabase(t))
			require.True(t, b.send(never))

			from.Exec(t, "INSERT INTO t VALUES (1); INSERT INTO other VALUES ('{NULL}')")

			if refusal == "" {
				b.requireSame()
				return
			}
			require.ErrorContains(t, b.catchUp(), refusal)
			require.Empty(t, b.to.Query(t, "TABLE t"))
		})
	}
}

func TestRightsLentToAnOwnerAreTakenBack(t *testing.T) {
	from := ownedBy(t, "", "CREATE TABLE t (k int PRIMARY KEY, parent int)")
	from.Exec(t, `CREATE SCHEMA locked; CREATE TYPE locked.mood AS ENUM ('low'); CREATE TABLE locked.parent (k int PRIMARY KEY);
		CREATE FUNCTION locked.nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		REVOKE ALL ON FUNCTION locked.nothing FROM PUBLIC;
		ALTER TABLE t ADD m locked.mood, ADD FOREIGN KEY (parent) REFERENCES locked.parent, SET (fillfactor = 90);
		CREATE TRIGGER g AFTER INSERT ON t EXECUTE FUNCTION locked.nothing(); CREATE INDEX ON t (m); CREATE INDEX ON t (parent);
		ALTER TABLE t SET SCHEMA locked; INSERT INTO locked.t VALUES (1, NULL, 'low')`)
	b := newRig(t, from, newDatabase(t))

	require.True(t, b.send(never))

	b.requireSameSchema()
}
