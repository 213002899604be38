package postgres_test

import (
	"fmt"
	"testing"

	"github.com/replagent/replagent/internal/pgtest"
)

// requireSameAcrossVersions has the target's pg_dump describe both, so that only the schemas can differ.
func (p *pair) requireSameAcrossVersions() {
	p.t.Helper()
	p.source.Server.Programs = p.target.Server.Programs
	p.requireSame()
}

func TestEachVersionAndEachUpgrade(t *testing.T) {
	t.Parallel()
	for _, v := range []struct{ from, to int }{{15, 15}, {16, 16}, {17, 17}, {18, 18}, {15, 18}, {16, 17}} {
		t.Run(fmt.Sprint(v.from, " to ", v.to), func(t *testing.T) {
			t.Parallel()
			source, target := pgtest.Start(t, pgtest.Options{Version: v.from}), pgtest.Start(t, pgtest.Options{Version: v.to})
			p := newPairOn(t, source, target)
			p.primaryOptions.Env = []string{"PATH=" + source.Programs.SearchPath()}
			p.standbyOptions.Env = []string{"PATH=" + target.Programs.SearchPath()}
			shapes := inOwnSchemas(readShapes(t, "shapes.sql", "types of every kind", "generated columns in and out of the key", "sequences of every kind"))
			p.source.Script(t, readTestdata(t, "churn.sql")+shapes.schema)

			p.replicateThroughBreaks("churn", uint64(v.from*100+v.to), 2)
			p.source.Script(t, shapes.change)

			p.requireSameAcrossVersions()
			p.requireOneCopy()
		})
	}
}

func TestNewerPgDumpServesOlderServers(t *testing.T) {
	t.Parallel()
	installed := pgtest.Installed()
	if len(installed) < 2 {
		t.Skip("this takes two versions of PostgreSQL: `make test` installs them where micromamba is on PATH")
	}
	opts := pgtest.Options{Version: installed[0].Version}
	newPairOn(t, pgtest.Start(t, opts), pgtest.Start(t, opts)).replicate(keyed + "INSERT INTO t VALUES (1);").requireSame()
}

func TestKeysColumnsAndConstraintsThatVersion18Added(t *testing.T) {
	t.Parallel()
	opts := pgtest.Options{Version: 18}
	p := newPairOn(t, pgtest.Start(t, opts), pgtest.Start(t, opts)).replicate(`
		CREATE TABLE temporal(id int4range, valid int4range, v int, PRIMARY KEY (id, valid WITHOUT OVERLAPS));
		CREATE TABLE virtual(id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) VIRTUAL, v int);
		CREATE TABLE lax(id int PRIMARY KEY, v int);
		INSERT INTO temporal VALUES ('[1,2)', '[10,20)', 0), ('[1,2)', '[20,30)', 0); INSERT INTO virtual(id) VALUES (1); INSERT INTO lax VALUES (1), (2);
		ALTER TABLE lax ADD CONSTRAINT filled NOT NULL v NOT VALID, ADD CHECK (id > 5) NOT ENFORCED;`)

	p.source.Exec(t, `UPDATE temporal SET v = 1; UPDATE temporal SET valid = '[0,15)' WHERE lower(valid) = 10;
		UPDATE temporal SET valid = '[15,30)' WHERE lower(valid) = 20; UPDATE virtual SET id = 2, v = 1; UPDATE lax SET v = 1 WHERE id = 1`)

	p.requireSame()
}
