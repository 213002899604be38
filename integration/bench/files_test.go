package main

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRewindUndoesChangesAdditionsAndRemovals(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, fstest.MapFS{"changed": {Data: []byte("old")}, "removed/file": {Data: []byte("old")}}))
	require.NoError(t, os.Chtimes(filepath.Join(dir, "changed"), time.Time{}, time.Unix(1, 0)))
	rewind := keep(t, dir)

	for range 2 {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "changed"), []byte("new"), 0o600))
		require.NoError(t, os.RemoveAll(filepath.Join(dir, "removed")))
		require.NoError(t, os.CopyFS(dir, fstest.MapFS{"added/file": {}}))
		rewind(t)

		require.NoDirExists(t, filepath.Join(dir, "added"))
		for _, name := range []string{"changed", "removed/file"} {
			text, err := os.ReadFile(filepath.Join(dir, name))
			require.NoError(t, err)
			require.Equal(t, "old", string(text))
		}
	}
}
