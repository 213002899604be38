package postgres_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

// documentedGrants returns the statements that the manual gives for one side.
func documentedGrants(t *testing.T, side string) string {
	t.Helper()
	return documented(t, "postgresql.md", "on the "+side)
}

func documented(t *testing.T, page, title string) string {
	t.Helper()
	manual, err := os.ReadFile(filepath.Join(harness.Root(t), "docs", page))
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)```sql\n-- " + title + "\n(.*?)```").FindSubmatch(manual)
	require.NotNil(t, block, "the manual's statements %s", title)
	return string(block[1]) + "ALTER ROLE agent PASSWORD 'least';"
}

// newLeastPrivilegedPair has agents with just the rights that the manual
// lists. The source's tables are to be made as app_owner.
func newLeastPrivilegedPair(t *testing.T, version int) *pair {
	t.Helper()
	source, target := pgtest.Start(t, pgtest.Options{Version: version}).Admin(), pgtest.Start(t, pgtest.Options{Version: version}).Admin()
	source.Script(t, "CREATE ROLE app_owner; CREATE DATABASE app OWNER app_owner;"+documentedGrants(t, "primary"))
	target.Script(t, documentedGrants(t, "standby"))
	source.Name, target.Name = "app", "app"
	p := pairOf(t, source, target)
	p.primaryOptions.DB, p.standbyOptions.DB = source.As("agent", "least").URL(), target.As("agent", "least").URL()
	return p
}

const asOwner = "SET ROLE app_owner;\n"

func TestDocumentedPrivilegesSuffice(t *testing.T) {
	t.Parallel()
	// Version 16 changed what CREATEROLE allows.
	for _, version := range []int{pgtest.OldestVersion, pgtest.NewestVersion} {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			t.Parallel()
			p := newLeastPrivilegedPair(t, version)
			p.source.Script(t, "CREATE ROLE reader;"+asOwner+numbers+`CREATE EXTENSION citext; CREATE SCHEMA hidden;
				CREATE FUNCTION positive(int) RETURNS bool LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1 > 0; END';
				CREATE TABLE hidden.log(id serial CHECK (positive(id)), who citext);
				CREATE MATERIALIZED VIEW m AS SELECT count(*) >= 0 AS readable FROM hidden.log; -- which these agents refresh at their own time
				CREATE TABLE forced(id int PRIMARY KEY REFERENCES t); INSERT INTO forced VALUES (1), (2);
				ALTER TABLE forced ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY one ON forced USING (id = 1);
				GRANT SELECT ON t TO reader; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader;`)
			const change = `INSERT INTO hidden.log(who) VALUES ('a'); UPDATE hidden.log SET who = 'b'; UPDATE t SET v = v + 1 WHERE id % 1000 = 0;
				UPDATE forced SET id = id + 10; INSERT INTO forced SELECT max(id) + 1 FROM forced;`
			before := footprint(t, p.source)

			p.startAndHoldCopy()
			p.source.Exec(t, change)
			restart(p.primary)
			p.requireSame()
			p.source.Exec(t, change+"TRUNCATE hidden.log;")
			restart(p.standby)
			p.requireSame()
			p.requireOneCopy()
			_, err := p.target.Try(t.Context(), "BEGIN READ WRITE; DELETE FROM t; COMMIT")
			require.ErrorContains(t, err, "on a read-only replica")

			p.standby.Stop()
			p.stopPrimary()
			detach(t, p.primary)
			detach(t, p.standby)
			require.Equal(t, before, footprint(t, p.source))
			require.Equal(t, before, footprint(t, p.target))
		})
	}
}

func TestRowLevelSecurityNeverYieldsAnEmptyTable(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	role := createRole(t, p.source, "REPLICATION")
	p.source.Script(t, numbers+"ALTER TABLE t ENABLE ROW LEVEL SECURITY; GRANT SELECT ON t TO "+role.User)
	requireProblem(t, harness.NewPrimary(t, harness.Options{DB: role.URL()}), "row-level security", "public.t")
}
