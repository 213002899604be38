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
		CREATE TABLE indexed(id int PRIMARY KEY); CREATE INDEX ON indexed(app.who('an index', id));
		CREATE TABLE generated(id int PRIMARY KEY, g int GENERATED ALWAYS AS (app.who('a generated column', id)) STORED);
		CREATE TABLE parted(id int) PARTITION BY RANGE (app.who('a partition key', id));
		CREATE TABLE part PARTITION OF parted FOR VALUES FROM (0) TO (100);
		CREATE MATERIALIZED VIEW seen AS SELECT app.who('a view', id) FROM indexed;`
	const insert = `INSERT INTO app.checked VALUES (n); INSERT INTO app.typed VALUES (n, '{1}'); INSERT INTO app.keyless VALUES (n);
		INSERT INTO app.indexed VALUES (n); INSERT INTO app.generated VALUES (n); INSERT INTO app.parted VALUES (n);`
	insertRows := func(db pgtest.Database, from, to string) {
		db.Exec(t, "DO $$ BEGIN FOR n IN "+from+" .. "+to+" LOOP "+insert+" END LOOP; END $$")
	}
	p := newPairOn(t, sharedSource(t), ownServer(t))
	p.source.Script(t, schema)
	insertRows(p.source, "1", "3")
	p.start()
	p.standby.CatchUp()

	insertRows(p.source, "4", "40")
	for _, table := range []string{"checked", "typed", "keyless", "indexed", "generated", "parted"} {
		p.source.Exec(t, "UPDATE app."+table+" SET id = 50 WHERE id = 1; DELETE FROM app."+table+" WHERE id = 2")
	}

	p.requireSame()
	log := p.target.Server.Log()
	for _, place := range []string{"a domain", "a check", "an index"} {
		require.Contains(t, log, "ran in "+place+" as ")
	}
	require.NotRegexp(t, `ran in [a-z ]+ as `+pgtest.Superuser, log)
	require.Equal(t, "f|f", p.target.Query(t, "SELECT rolcanlogin, rolsuper FROM pg_roles WHERE rolname = 'tenant'"))
}
