package pgtest

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/stretchr/testify/require"
)

// pinnedOutput makes equal values print alike whatever a database's settings.
const pinnedOutput = `SET datestyle = 'ISO, MDY'; SET intervalstyle = postgres; SET timezone = UTC;
	SET extra_float_digits = 3; SET bytea_output = hex; SET search_path = pg_catalog; SET statement_timeout = 0;`

// userTables lists the tables and materialized views that hold rows, except the server's and the agent's.
const userTables = `SELECT c.oid::regclass::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE c.relkind IN ('r', 'm') AND c.relispopulated AND n.nspname !~ '^(pg_|information_schema$|replagent$)'`

// Digests returns, for each of the user's tables, the number of rows and a
// hash of them that ignores their order but not how often each occurs.
func (d Database) Digests(t T) map[string]string {
	t.Helper()
	session := d.Connect(t)
	defer func() { _ = session.Close(t.Context()) }()
	session.Run(t, pinnedOutput)
	digests := map[string]string{}
	for table := range strings.Lines(session.Run(t, userTables)) {
		table = strings.TrimSuffix(table, "\n")
		digests[table] = session.Run(t, fmt.Sprintf(
			`SELECT count(*) || ' rows, hash ' || coalesce(sum(hashtextextended(ROW(r.*)::text COLLATE "C", 0)), 0) FROM ONLY %s r`, table))
	}
	return digests
}

// RequireSameRows fails the test unless both databases have the same tables
// with the same rows. It shares no code with the agent.
func RequireSameRows(t T, want, got Database) {
	t.Helper()
	wanted, found := want.Digests(t), got.Digests(t)
	require.NotEmpty(t, wanted, "there is no table to compare")
	for table, digest := range wanted {
		if found[table] != "" && found[table] != digest {
			t.Logf("%s, first rows only in one of the two:\n%s", table, differingRows(t, want, got, table))
		}
	}
	require.Equal(t, wanted, found)
}

func differingRows(t T, want, got Database, table string) string {
	t.Helper()
	const maxRows, maxWidth = 10, 200
	sql := pinnedOutput + fmt.Sprintf("SELECT left(ROW(r.*)::text, %d) || ' #' || hashtext(ROW(r.*)::text) FROM ONLY %s r", maxWidth, table)
	surplus := map[string]int{}
	for row := range strings.SplitSeq(want.Query(t, sql), "\n") {
		surplus[row]--
	}
	for row := range strings.SplitSeq(got.Query(t, sql), "\n") {
		surplus[row]++
	}
	var lines []string
	for row, n := range surplus {
		if n != 0 && len(lines) < maxRows {
			lines = append(lines, fmt.Sprintf("%+d %s", n, row))
		}
	}
	return strings.Join(lines, "\n")
}

// SchemaDump returns pg_dump's schema with the given options, less the lines
// that differ from run to run or name a version.
func (d Database) SchemaDump(t T, options ...string) string {
	t.Helper()
	dump := d.Output(t, "pg_dump", append([]string{"--schema-only"}, options...)...)
	return regexp.MustCompile(`(?m)^(--.*|\\(un)?restrict .*|)\n`).ReplaceAllString(dump, "")
}
