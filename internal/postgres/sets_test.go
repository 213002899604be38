package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/postgres/apply"
)

func TestManyInsertsKeepEveryCharacter(t *testing.T) {
	t.Parallel()
	b := replica(t, `CREATE TABLE t (k int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v text, b bytea, a text[], twice int GENERATED ALWAYS AS (2 * k) STORED);
		CREATE TABLE one (v text); CREATE TABLE bare ()`)
	b.from.Exec(t, `
		INSERT INTO one SELECT chr(g) || 'é' || chr(g) FROM generate_series(1, 127) g;
		INSERT INTO one VALUES (NULL), (''), ('\N'), ('\.'), (E'\n\\.\n'), (E'\r\n');
		INSERT INTO one SELECT repeat('x', 5000) || c || repeat('x', 5000) FROM unnest(ARRAY['\', E'\t', E'\n', E'\r']) c;
		INSERT INTO t (v, b, a) SELECT v, convert_to(v, 'UTF8'), ARRAY[v, NULL] FROM one;
		INSERT INTO bare SELECT FROM one`)
	b.requireSame()
}

func TestOneUpdateMayKeepSwapAndRekeyRows(t *testing.T) {
	t.Parallel()
	b := replica(t, "CREATE TABLE t (k int PRIMARY KEY, u int UNIQUE, n int); INSERT INTO t SELECT g, g, 0 FROM generate_series(1, 6) g")
	const shuffle = `UPDATE t SET n = n + 1; UPDATE t SET u = -u WHERE k < 3; UPDATE t SET u = 3 + u WHERE k < 3;
		UPDATE t SET k = -k WHERE k IN (3, 4); UPDATE t SET k = 7 + k WHERE k < 0`
	b.from.Exec(t, shuffle)
	b.requireSame()

	b.to.Script(t, tamper+"DELETE FROM t WHERE k = 6;")
	b.from.Exec(t, shuffle)
	require.ErrorIs(t, b.catchUp(), apply.ErrMismatch)
}

func TestUpdateOfEveryRowKeepsToastedValuesAndUniqueColumns(t *testing.T) {
	t.Parallel()
	b := replica(t, `CREATE TABLE t (k int PRIMARY KEY, u int UNIQUE, v text, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
		INSERT INTO t SELECT g, g, repeat('v', 1000), CASE WHEN g % 50 = 0 THEN repeat(md5(g::text), 100) END FROM generate_series(1, 12000) g`)
	b.from.Exec(t, "UPDATE t SET v = v || k; UPDATE t SET u = -u, k = -k WHERE k % 7 = 0; UPDATE t SET u = 12001 - u WHERE u > 0 AND 12001 - u IN (SELECT -u FROM t)")
	b.requireSame()
}

func TestUsersCastFromTextDoesNotReadTheKeysOfADelete(t *testing.T) {
	t.Parallel()
	b := replica(t, `CREATE FUNCTION swapped(text) RETURNS date LANGUAGE sql IMMUTABLE AS $$ SELECT to_date($1, 'YYYY-DD-MM') $$;
		CREATE CAST (text AS date) WITH FUNCTION swapped(text);
		CREATE TABLE days (d date PRIMARY KEY); INSERT INTO days VALUES ('2020-01-02'), ('2020-02-01')`)
	b.from.Exec(t, "DELETE FROM days WHERE d = '2020-01-02'")
	b.requireSame()
}
