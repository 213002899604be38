package integration

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/scenario"
	"github.com/replagent/replagent/integration/sqlitedb"
)

func TestOverwriteKeepsTheOldFileAside(t *testing.T) {
	t.Parallel()
	p := sqliteEngine().NewPair(t, scenario.Small, harness.Options{})
	old := sqlitedb.At(t, p.Replica.Address())
	// The last row is only in the WAL, as after a crash of the application.
	old.Shell(`.dbconfig no_ckpt_on_close on
		PRAGMA journal_mode = WAL; CREATE TABLE mine (text); INSERT INTO mine VALUES ('precious');`)
	require.FileExists(t, old.Path+"-wal")

	p.Standby.Options.Args = []string{"--overwrite"}
	p.Standby.Start()
	p.Converge()

	// Status must still say where it is after a restart.
	p.Standby.Stop()
	p.Standby.Start()
	aside := p.Standby.AwaitReady().SetAside
	require.Len(t, aside, 1)
	require.FileExists(t, aside[0].Path)
	require.Equal(t, "precious", sqlitedb.At(t, aside[0].Path).Shell("SELECT text FROM mine;"))
}
