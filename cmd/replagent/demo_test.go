package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
)

// startDemo returns a demo, and a function that waits for it and requires that it cleaned up.
func startDemo(t *testing.T, args ...string) (*harness.Process, func() harness.Result) {
	t.Helper()
	temp := harness.Dir(t)
	cmd := harness.Command(harness.PlainBinary(t), append([]string{"demo"}, args...)...)
	cmd.Env = append(cmd.Env, "TMPDIR="+temp, "REPLAGENT_CONFIG=meant-for-another.yaml")
	demo := harness.Spawn(t, cmd)
	return demo, func() harness.Result {
		result := demo.Wait()
		require.Equal(t, []string{temp}, tree(t, temp))
		return result
	}
}

func TestDemoTellsTheWholeStory(t *testing.T) {
	t.Parallel()
	_, wait := startDemo(t)
	result := wait()
	requireExit(t, result, 0)
	require.Regexp(t, `(?s)copy stalled.*resumed from its cursor at [1-9].*copy finished.*pages are equal`, result.Stdout)
}

func TestDemoOnlyReadsTheUsersFile(t *testing.T) {
	t.Parallel()
	db := sqlitedb.At(t, filepath.Join(harness.Dir(t), "odd ?#% name.db"))
	db.Shell(`PRAGMA page_size = 512; PRAGMA journal_mode = WAL;
		CREATE TABLE t(x PRIMARY KEY COLLATE uint) WITHOUT ROWID; INSERT INTO t VALUES ('a10'), ('a9');`)
	before := tree(t, filepath.Dir(db.Path))
	contents, err := os.ReadFile(db.Path)
	require.NoError(t, err)

	_, wait := startDemo(t, "--db", db.Path)
	requireExit(t, wait(), 0, "pages are equal")
	require.Equal(t, before, tree(t, filepath.Dir(db.Path)))
	after, err := os.ReadFile(db.Path)
	require.NoError(t, err)
	require.Equal(t, contents, after)
}

func TestDemoCleansUpWhenItCannotFinish(t *testing.T) {
	t.Parallel()
	notes := filepath.Join(harness.Dir(t), "notes.txt")
	_, wait := startDemo(t, "--db", notes)
	requireExit(t, wait(), exitFailure, "no such file")
	require.NoFileExists(t, notes)

	require.NoError(t, os.WriteFile(notes, []byte(strings.Repeat("text\n", 1000)), 0o600))
	_, wait = startDemo(t, "--db", notes)
	requireExit(t, wait(), exitFailure, "not a database")

	demo, wait := startDemo(t)
	harness.Until(t, "the agents", func() bool { return strings.Contains(demo.Stdout(), "Started a primary") })
	demo.Signal(syscall.SIGINT)
	requireExit(t, wait(), exitFailure, "interrupted")
}
