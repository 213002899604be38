package capture

import (
	"archive/zip"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/journal"
)

// A primary's files mean something only beside the server that they were written for, so they are read and held against each other.
func TestPrimarysFilesOfEveryFormatAreReadWhole(t *testing.T) {
	paths, err := filepath.Glob("../testdata/format-*.zip")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		archive, err := zip.OpenReader(path)
		require.NoError(t, err)
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, archive))
		require.NoError(t, archive.Close())
		opts := Options{Dir: filepath.Join(dir, "primary"), Logger: slog.New(slog.DiscardHandler)}
		history, err := journal.Open(journal.Options{Dir: filepath.Join(dir, "journal"), MaxSize: 1 << 30, Logger: opts.Logger})
		require.NoError(t, err)

		last, err := decodeMark(history.Head().Mark)
		require.NoError(t, err)
		require.NoError(t, history.Close())
		require.NotZero(t, last.LSN)

		inventory, err := load[audited](opts, auditFile)
		require.NoError(t, err)
		require.Equal(t, last.Origin, inventory.Origin)
		require.NotZero(t, inventory.Triggers.Log)
		require.NotEmpty(t, inventory.Inventory.Versions)
		require.Equal(t, "n", inventory.Inventory.Tables[1].Columns[2].Name)

		baseline, err := load[Baseline](opts, baselineFile)
		require.NoError(t, err)
		require.Less(t, baseline.ID, last.Schema)
		require.Equal(t, []string{`"public"."t_k_seq"`}, baseline.Schema.Sequences)
		require.Equal(t, "CREATE TABLE public.bag", baseline.Schema.Objects[0].Define[:23])
	}
}
