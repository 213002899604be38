package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
)

func TestRestoreRebuildsWhatAnOlderBackupReplaced(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	backup := sqlitedb.New(t)
	p.source.Shell(".backup " + backup.Path)
	p.source.Shell("CREATE TABLE newer AS SELECT 'since the backup';")
	p.standby.CatchUp()
	newer := p.source.Dump()

	p.primary.Stop()
	p.source.Shell(".restore " + backup.Path)
	p.primary.Start()
	p.standby.CatchUp()
	require.NotContains(t, p.replica.Dump(), "since the backup")
	kept := p.standby.Status().SetAside
	require.Len(t, kept, 2, "an undo file and a whole copy")
	require.Contains(t, p.standby.Run("status").Stdout, kept[0].Path)

	require.Equal(t, newer, sqlitedb.At(t, kept[1].Path).Dump())
	restored := sqlitedb.New(t)
	requireExit(t, harness.Run(t, "restore", kept[0].Path, "--to", restored.Path, "--data-dir", p.standby.DataDir), 0)
	require.Equal(t, newer, restored.Dump())

	require.NoError(t, os.WriteFile(restored.Path, []byte("mine"), 0o600))
	requireExit(t, p.standby.Run("restore", kept[0].Path, "--to", restored.Path), exitFailure, "exists")
}
