package postgres_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/internal/postgres/transfer"
)

// withExtension returns two databases that can install units, an extension which keeps its users' rows in tables of its own.
func withExtension(t *testing.T) (from, to database) {
	pgtest.Find(t, 18)                         // the first that looks for extensions outside its own folder
	dir, err := os.MkdirTemp("", "extensions") //nolint:usetesting // the server may run as another user, who cannot enter t.TempDir
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.Chmod(dir, 0o755))
	require.NoError(t, os.Mkdir(filepath.Join(dir, "extension"), 0o755))
	for name, text := range map[string]string{
		"units.control": "default_version = '3'\nrelocatable = true\n",
		"units--1.sql": `CREATE TABLE unit (id serial PRIMARY KEY, name text UNIQUE, made timestamptz DEFAULT clock_timestamp());
			CREATE TABLE note (text text); INSERT INTO unit (name) VALUES ('metre'), ('second');
			SELECT pg_extension_config_dump('unit', 'WHERE id > 2'); SELECT pg_extension_config_dump('note', '');`,
		"rulers.control":  "default_version = '1'\nrequires = 'units'\nschema = rulers\n",
		"rulers--1.sql":   `SET search_path TO DEFAULT; CREATE VIEW rulers.long AS SELECT name FROM unit;`,
		"units--1--2.sql": `INSERT INTO unit (name) VALUES ('mole'); ALTER TABLE note ADD k serial PRIMARY KEY;`,
		"units--2--3.sql": `ALTER TABLE note DROP CONSTRAINT note_pkey, ADD seen bool; UPDATE note SET seen = true;`,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "extension", name), []byte(text), 0o644))
	}
	from, to = newDatabase(t), newDatabase(t)
	for _, db := range []database{from, to} {
		db.Exec(t, "ALTER DATABASE "+db.Name+" SET extension_control_path = '"+dir+":$system'")
	}
	return from, to
}

const usesUnits = `CREATE EXTENSION units VERSION '1'; INSERT INTO unit (name) VALUES ('furlong'); INSERT INTO note VALUES ('a'), ('a');
	CREATE TABLE length (unit int REFERENCES unit); INSERT INTO length VALUES (3);`

func TestRowsOfAnExtensionsTablesAreCopiedAndFollowed(t *testing.T) {
	t.Parallel()
	from, to := withExtension(t)
	from.Exec(t, usesUnits)
	b := newRig(t, from, to)
	for !b.send(cutAfter(transfer.RangeStage, 1)) {
		from.Exec(t, "UPDATE unit SET name = name || '.'")
		b.restartSource()
	}
	b.requireSameSchema()
	require.Empty(t, b.target.SetAside())

	for _, command := range []string{
		"INSERT INTO unit (name) VALUES ('chain'); DELETE FROM unit WHERE id = 1; UPDATE note SET text = 'b'",
		"ALTER EXTENSION units UPDATE TO '2'", "UPDATE note SET text = 'c' WHERE k = 1",
		"CREATE SCHEMA moved; ALTER EXTENSION units SET SCHEMA moved; DELETE FROM moved.note WHERE k = 2",
		"DROP TABLE length; DROP EXTENSION units", usesUnits, "UPDATE note SET text = 'd'",
	} {
		from.Exec(t, "CREATE TABLE IF NOT EXISTS other ();"+command)
		b.requireSame()
	}
	require.Equal(t, "3", to.Query(t, "SELECT last_value FROM unit_id_seq"))
	_, err := to.Try(t.Context(), "BEGIN READ WRITE; DELETE FROM note")
	require.ErrorContains(t, err, "read-only replica")
}

func TestExtensionWhoseScriptCannotBeFollowedIsUpdatedByAResync(t *testing.T) {
	t.Parallel()
	from, to := withExtension(t)
	from.Exec(t, usesUnits)
	p := replicated(t, from, to)

	from.Exec(t, "ALTER EXTENSION units UPDATE TO '2'")
	from.Exec(t, "ALTER EXTENSION units UPDATE")
	p.Wait()

	pgtest.RequireSameRows(t, from.Database, to.Database)
	require.Empty(t, differences(t, p))
	to.tamper(t, "DELETE FROM unit WHERE id = 1")
	require.Equal(t, []string{"public.unit missing 1"}, differences(t, p))
}

func TestRowsThatAnExtensionHadBeforeTheFirstCopyAreSetAside(t *testing.T) {
	t.Parallel()
	from, to := withExtension(t)
	from.Exec(t, usesUnits+"ALTER EXTENSION units UPDATE TO '2'")
	to.Exec(t, "CREATE EXTENSION units VERSION '1'; INSERT INTO note VALUES ('mine')")
	b := newRig(t, from, to)

	require.True(t, b.send(never))

	b.requireSame()
	var saved string
	for _, kept := range b.target.SetAside() {
		text, _ := os.ReadFile(filepath.Join(kept.Path, "public.note.csv"))
		saved += string(text)
	}
	require.Equal(t, "text,k\nmine,1\n", saved)
}

func TestExtensionsTableWithOtherColumnsIsNamedUntilItIsMended(t *testing.T) {
	t.Parallel()
	from, to := withExtension(t)
	from.Exec(t, usesUnits+"ALTER TABLE unit ADD mine text DEFAULT 'x'")
	b := newRig(t, from, to)

	_, err := b.try(never)

	require.ErrorContains(t, err, "public.unit belongs to an extension, and has other columns here")
	to.tamper(t, "ALTER TABLE unit ADD mine text")
	require.True(t, b.send(never))
	b.requireSame()
}

func TestExtensionWhoseScriptNeedsTheApplicationsSearchPathIsInstalled(t *testing.T) {
	t.Parallel()
	from, to := withExtension(t)
	from.Exec(t, "CREATE EXTENSION rulers CASCADE")
	b := newRig(t, from, to)

	require.True(t, b.send(never))

	require.Equal(t, "3", to.Query(t, "SELECT count(*) FROM rulers.long"))
}
