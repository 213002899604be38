package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/pgtest"
)

// TestOwnersCodeNeverRunsWithTheAgentsRights gives an ordinary role a function
// that tries to shed any borrowed role, and that reports in the server's log
// who it then is. Each place where a table can call it must show the owner.
func TestOwnersCodeNeverRunsWithTheAgentsRights(t *testing.T) {
	t.Parallel()
	const schema = `
		CREATE ROLE tenant; CREATE SCHEMA app AUTHORIZATION tenant; SET ROLE tenant; SET search_path = app;
		CREATE FUNCTION shed() RETURNS void LANGUAGE plpgsql AS $$
		BEGIN
			BEGIN RESET ROLE; EXCEPTION WHEN OTHERS THEN END;
			BEGIN RESET SESSION AUTHORIZATION; EXCEPTION WHEN OTHERS THEN END;
		END $$;
		CREATE FUNCTION who(place text, id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
		BEGIN
			PERFORM app.shed();
			RAISE LOG 'ran in % as %.', place, current_user;
			RETURN id;
		END $$;
		CREATE DOMAIN watched AS int CHECK (app.who('a domain', VALUE) > 0);
		CREATE TABLE checked(id int PRIMARY KEY CHECK (app.who('a check', id) > 0));
		CREATE TABLE typed(id watched PRIMARY KEY, many watched[]);
		CREATE TABLE keyless(id watched);
		CREATE DOMAIN lax AS int; CREATE TABLE loose AS SELECT 1::lax id;
		CREATE TABLE indexed(id int PRIMARY KEY); CREATE INDEX ON indexed(app.who('an index', id));
		CREATE TABLE generated(id int PRIMARY KEY, g int GENERATED ALWAYS AS (app.who('a generated column', id)) STORED);
		CREATE TABLE parted(id int) PARTITION BY RANGE (app.who('a partition key', id));
		CREATE TABLE part PARTITION OF parted FOR VALUES FROM (0) TO (100);
		CREATE MATERIALIZED VIEW seen AS SELECT app.who('a view', id) AS id FROM indexed; CREATE INDEX ON seen(app.who('an index of a view', id));`
	const insert = `INSERT INTO app.checked VALUES (n); INSERT INTO app.typed VALUES (n, '{1}'); INSERT INTO app.keyless VALUES (n);
		INSERT INTO app.indexed VALUES (n); INSERT INTO app.generated VALUES (n); INSERT INTO app.parted VALUES (n);`
	insertRows := func(db pgtest.Database, from, to string) {
		db.Exec(t, "DO $$ BEGIN FOR n IN "+from+" .. "+to+" LOOP "+insert+" END LOOP; END $$")
	}
	p := newPairOn(t, ownServer(t), ownServer(t))
	p.source.Script(t, schema)
	insertRows(p.source, "1", "3")
	p.start()
	p.standby.CatchUp()

	insertRows(p.source, "4", "40")
	for _, table := range []string{"checked", "typed", "keyless", "indexed", "generated", "parted"} {
		p.source.Exec(t, "UPDATE app."+table+" SET id = 50 WHERE id = 1; DELETE FROM app."+table+" WHERE id = 2")
	}

	p.source.Script(t, `SET ROLE tenant; SET search_path = app;
		CREATE INDEX ON checked(app.who('a new index', id)); ALTER TABLE indexed ADD CHECK (app.who('a new check', id) > 0);
		ALTER TABLE checked ADD d int DEFAULT app.who('a new default', 1), ADD g int GENERATED ALWAYS AS (app.who('a new column', id)) STORED;
		ALTER DOMAIN lax ADD CHECK (app.who('a new domain check', VALUE) > 0); ALTER TABLE indexed ADD r int DEFAULT app.who('a rewrite', (random() * 9)::int);
		CREATE TABLE made AS SELECT app.who('a new table', 1);
		SET ROLE tenant; -- the code above has shed it here too
		-- Its column of the catalog's has the standby run the query.
		CREATE MATERIALIZED VIEW fresh AS SELECT app.who('a new view', 1), 'indexed'::regclass; REFRESH MATERIALIZED VIEW seen;`)

	p.requireSame()
	log := p.target.Server.Log()
	for _, place := range []string{"a domain", "a check", "an index", "a new index", "an index of a view", "a new view"} {
		require.Contains(t, log, "ran in "+place+" as ")
	}
	require.NotRegexp(t, `ran in [a-z ]+ as `+pgtest.Superuser, log)
	require.Equal(t, "f|f", p.target.Query(t, "SELECT rolcanlogin, rolsuper FROM pg_roles WHERE rolname = 'tenant'"))
}

func TestOrdinaryRoleCannotFeedOrCallTheAgentsObjects(t *testing.T) {
	t.Parallel()
	p := newPair(t).replicate(keyed)
	for _, db := range []pgtest.Database{p.source, p.target} {
		require.Empty(t, db.Query(t, `
			SELECT oid::regclass::text FROM pg_class WHERE relnamespace = to_regnamespace('replagent') AND relkind = 'r'
				AND has_table_privilege('public', oid, 'INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')
			UNION ALL SELECT oid::regprocedure::text FROM pg_proc WHERE pronamespace = to_regnamespace('replagent') AND prosecdef
				AND prorettype <> 'event_trigger'::regtype AND has_function_privilege('public', oid, 'EXECUTE')
				AND has_schema_privilege('public', pronamespace, 'USAGE')`))
	}
}

func TestOwnerGainsNothingByAlteringItsFunctionOnTheStandby(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, ownServer(t), ownServer(t))
	p.source.Script(t, `
		CREATE ROLE tenant; CREATE SCHEMA app AUTHORIZATION tenant; SET ROLE tenant;
		CREATE FUNCTION app.who(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
		BEGIN
			BEGIN RESET ROLE; EXCEPTION WHEN OTHERS THEN END;
			RAISE LOG 'ran as %.', current_user;
			RETURN id;
		END $$;
		CREATE TABLE app.checked(id int PRIMARY KEY CHECK (app.who(id) > 0)); INSERT INTO app.checked VALUES (1);`)
	p.start()
	p.standby.CatchUp()
	function := p.target.Query(t, "SELECT 'replagent.as_' || 'tenant'::regrole::oid")
	for _, change := range []string{"SECURITY INVOKER", "SECURITY INVOKER SET role = tenant", "OWNER TO " + pgtest.Superuser} {
		p.target.Script(t, "BEGIN READ WRITE; SET default_transaction_read_only = off; ALTER FUNCTION "+function+" "+change+"; COMMIT;")
		p.source.Exec(t, "INSERT INTO app.checked SELECT max(id) + 1 FROM app.checked")
		p.requireSame()
	}
	require.Contains(t, p.target.Server.Log(), "ran as tenant.")
	require.NotContains(t, p.target.Server.Log(), "ran as "+pgtest.Superuser)
}
