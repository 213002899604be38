package schema

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/internal/postgres/server"
)

func TestArchiveOfEveryVersionOfPgDumpIsRead(t *testing.T) {
	db := pgtest.Start(t, pgtest.Options{Version: pgtest.OldestVersion}).CreateDatabase(t)
	db.Exec(t, `CREATE TABLE "a
-- Name: b; Type: TABLE" (k int PRIMARY KEY)`)
	for _, programs := range pgtest.Installed() {
		t.Run(fmt.Sprint(programs.Version), func(t *testing.T) {
			t.Setenv("PATH", programs.SearchPath())
			source, err := server.Open(db.URL(), nil)
			require.NoError(t, err)
			defer source.Close()
			var archive bytes.Buffer
			require.NoError(t, source.Dump(t.Context(), &archive, "--format=custom", "--schema-only"))

			objects, err := parseArchive(archive.Bytes())
			require.NoError(t, err)
			table, key := objects[len(objects)-2], objects[len(objects)-1]
			require.Equal(t, "TABLE public.a\n-- Name: b; Type: TABLE", table.String())
			require.Equal(t, []string{pgtest.Superuser, "heap"}, []string{table.Owner, table.AccessMethod})
			require.Equal(t, []bool{false, true}, []bool{table.Late, key.Late})
			require.Equal(t, []int{table.ID}, key.Needs)

			_, err = parseArchive(archive.Bytes()[:archive.Len()/2])
			require.Error(t, err)
		})
	}
	_, err := parseArchive([]byte("PGDMP\x01\x11\x00"))
	require.ErrorContains(t, err, "format 1.17")
}

func TestTablesAreDescribedByHowTheyCanBeWritten(t *testing.T) {
	db := pgtest.Start(t, pgtest.Options{}).CreateDatabase(t)
	db.Exec(t, `CREATE EXTENSION citext; CREATE FUNCTION f(int) RETURNS int IMMUTABLE RETURN $1;
		CREATE TABLE a_plain (k int PRIMARY KEY, n int CHECK (n > 0), mail text); CREATE UNIQUE INDEX ON a_plain (lower(mail)) WHERE n > 1;
		CREATE TABLE b_nullable (k int UNIQUE); CREATE TABLE c_unique (k citext NOT NULL UNIQUE, r regclass);
		CREATE TABLE d_deferred (k int PRIMARY KEY DEFERRABLE); CREATE TABLE e_code (k int CHECK (f(k) > 0));
		CREATE TABLE f_builtin (k text CHECK (current_setting(k) <> ''));
		CREATE TABLE g_generated (n int, k int GENERATED ALWAYS AS (n + 1) STORED PRIMARY KEY)`)
	session := db.Connect(t)
	session.Run(t, "SET search_path = ''")
	tables, err := ReadTables(t.Context(), session.Conn)
	require.NoError(t, err)

	var got []string
	for _, table := range tables {
		text := slices.ContainsFunc(table.Columns, func(c Column) bool { return !c.Binary })
		got = append(got, fmt.Sprintln(table.Table, len(table.Key), table.Order, table.Identified, table.Contended, table.Code, text))
	}
	require.Equal(t, []string{
		"a_plain 1 pg_catalog true [1 2] false false\n",
		"b_nullable 0  false [0] false false\n",
		"c_unique 1 public false [] false true\n",
		"d_deferred 1 pg_catalog false [] false false\n",
		"e_code 0  false [] true false\n",
		"f_builtin 0  false [] true false\n",
		"g_generated 0  false [0] false false\n",
	}, got)

	before, err := Fingerprint(t.Context(), session.Conn)
	require.NoError(t, err)
	for _, c := range []struct {
		sql     string
		changes bool
	}{
		{"INSERT INTO public.b_nullable VALUES (1)", false},
		{"VACUUM ANALYZE", false},
		{"TRUNCATE public.a_plain", false},
		{"CREATE MATERIALIZED VIEW public.m AS TABLE public.a_plain", true},
		{"REFRESH MATERIALIZED VIEW public.m", false},
		{"ALTER TABLE public.a_plain SET (toast.autovacuum_enabled = off)", true},
		{"ALTER TABLE public.a_plain ENABLE ROW LEVEL SECURITY", true},
		{"CREATE TEMP TABLE scratch (k serial PRIMARY KEY, v text DEFAULT '' CHECK (v <> 'a'))", false},
		{"COMMENT ON TABLE public.e_code IS 'x'", true},
		{"GRANT SELECT (k) ON public.e_code TO PUBLIC", true},
	} {
		session.Run(t, c.sql)
		after, err := Fingerprint(t.Context(), session.Conn)
		require.NoError(t, err)
		require.Equal(t, c.changes, after != before, c.sql)
		before = after
	}
}

func TestPatternsChooseTables(t *testing.T) {
	filter := Filter{Include: []string{"public.*", "orders"}, Exclude: []string{"*.tmp_*"}}
	require.True(t, filter.Allows(Name{"public", "a/b"}))
	require.True(t, filter.Allows(Name{"sales", "orders"}))
	require.True(t, filter.Allows(Name{"parts", "p1"}, Name{"sales", "orders"}))
	require.False(t, filter.Allows(Name{"sales", "leads"}))
	require.False(t, filter.Allows(Name{"public", "p1"}, Name{"public", "tmp_log"}))
	require.ErrorContains(t, Filter{Exclude: []string{"a["}}.Validate(), `"a["`)
}

func TestLeftOutTableGoesWithItsDependantsUnlessItIsNeeded(t *testing.T) {
	objects := pruned([]*Object{
		{ID: 1, Kind: "TABLE", Name: "parent"},
		{ID: 2, Kind: "TABLE", Name: "chosen", Needs: []int{1}},
		{ID: 3, Kind: "ACL", Name: "on the view", Needs: []int{5}},
		{ID: 4, Kind: "TABLE", Name: "other"},
		{ID: 5, Kind: "VIEW", Name: "view", Needs: []int{2, 4}},
		{ID: 6, Kind: "FK CONSTRAINT", Name: "to the parent", OID: 60, Needs: []int{1, 2}},
	}, []uint32{60}, func(o *Object) bool { return o.Name == "chosen" })
	require.Len(t, objects, 2)
	require.Equal(t, []string{"parent", "chosen"}, []string{objects[0].Name, objects[1].Name})
}
