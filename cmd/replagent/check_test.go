package main

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
	"github.com/replagent/replagent/replication"
)

func TestPassingCheckChangesNothing(t *testing.T) {
	t.Parallel()
	db := sqlitedb.New(t)
	db.Shell("CREATE TABLE t(x);")
	before := tree(t, filepath.Dir(db.Path))
	contents, err := os.ReadFile(db.Path)
	require.NoError(t, err)

	requireExit(t, harness.Run(t, "check", "--db", db.Path, "--listen", "127.0.0.1:0"), 0, "token will be created")
	require.Equal(t, before, tree(t, filepath.Dir(db.Path)))
	after, err := os.ReadFile(db.Path)
	require.NoError(t, err)
	require.Equal(t, contents, after)
}

func TestCheckBesideRunningAgents(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	requireExit(t, p.primary.Run("check"), 0, "running as pid "+strconv.Itoa(p.primary.PID()))
	requireExit(t, p.standby.Run("check"), 0, p.primary.Addr+" has the same token, and its primary is primary")
	require.Len(t, p.primary.Status().Standbys, 1)
	require.Len(t, p.primary.Logged("standby connected"), 1)

	wrong := filepath.Join(harness.Dir(t), "token")
	require.NoError(t, os.WriteFile(wrong, []byte(replication.NewToken().Reveal()), 0o644))
	require.NoError(t, os.Chmod(wrong, 0o644))
	requireExit(t, p.standby.Run("check", "--token-file", wrong), exitFailure, "not made from this token", "chmod 600")

	dead := "wss://" + harness.ReserveAddr(t)
	requireExit(t, p.standby.Run("check", "--follow", dead), exitFailure, "connection refused")
	requireExit(t, p.standby.Run("check", "--follow", dead, "--follow", "wss://"+p.primary.Addr), 0, "connection refused")
}
