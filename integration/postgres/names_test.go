package postgres_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNamesFromThePrimaryStayNamesInSQLAndInPaths(t *testing.T) {
	t.Parallel()
	// Each @ is in a name that would end any kind of quoting, and leave any folder.
	named := strings.NewReplacer("@", `/../..""'$$;%s--\`).Replace
	p := newPair(t).replicate(named(`
		CREATE SCHEMA "@"; CREATE TYPE "@"."e@" AS ENUM ('x');
		CREATE TABLE "@"."t@"("k@" serial PRIMARY KEY, "v@" "@"."e@", "u@" int CONSTRAINT "c@" UNIQUE);
		CREATE TABLE "@"."keyless@"("v@" int); CREATE INDEX "i@" ON "@"."keyless@"("v@");
		INSERT INTO "@"."t@"("u@") VALUES (1), (2), (3); INSERT INTO "@"."keyless@" VALUES (1), (2);`))
	p.source.Script(t, named(`
		INSERT INTO "@"."t@"("v@") VALUES ('x'); UPDATE "@"."t@" SET "u@" = 9 WHERE "k@" = 1; DELETE FROM "@"."t@" WHERE "k@" = 2;
		UPDATE "@"."keyless@" SET "v@" = 3 WHERE "v@" = 1; TRUNCATE "@"."keyless@";
		ALTER TABLE "@"."t@" ADD "new@" int DEFAULT 7; CREATE TABLE "@"."late@"("k@" serial PRIMARY KEY);
		INSERT INTO "@"."late@" DEFAULT VALUES;`))
	p.requireSame()
	p.requireOneCopy()

	p.tamper(named(`UPDATE "@"."t@" SET "u@" = 0 WHERE "k@" = 3`))
	p.requireRepair()
	aside := p.standby.Status().SetAside
	require.Len(t, aside, 1)
	files, err := fs.Glob(os.DirFS(aside[0].Path), "*.csv")
	require.NoError(t, err)
	require.Len(t, files, 1)
	inside, err := filepath.Rel(p.standby.DataDir, aside[0].Path)
	require.NoError(t, err)
	require.True(t, filepath.IsLocal(inside))
}
