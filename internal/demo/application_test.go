package demo

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestComparisonNoticesEachKindOfDifference(t *testing.T) {
	dir := t.TempDir()
	original := filepath.Join(dir, "original.db")
	db, err := open(original, "rwc")
	require.NoError(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), `CREATE TABLE replagent_demo (live, body); CREATE TABLE t AS SELECT 'a' AS x`)
	require.NoError(t, err)
	app := &application{db: db}
	require.NoError(t, app.commit(t.Context()))

	compareAfter := func(change string) (int, error) {
		path := filepath.Join(t.TempDir(), "replica.db")
		require.NoError(t, snapshot(t.Context(), original, path))
		replica, err := open(path, "rw")
		require.NoError(t, err)
		defer replica.Close()
		_, err = replica.ExecContext(t.Context(), change)
		require.NoError(t, err)
		return app.compare(t.Context(), path)
	}
	pages, err := compareAfter(`SELECT 1`)
	require.NoError(t, err)
	require.Equal(t, 3, pages)
	for change, want := range map[string]string{
		`UPDATE t SET x = 'b'`:       "page 3 differs",
		`CREATE TABLE more (x)`:      "page 1 differs",
		`DELETE FROM replagent_demo`: "has 0 of 1 commits",
	} {
		_, err := compareAfter(change)
		require.ErrorContains(t, err, want)
	}
}
