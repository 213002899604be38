package sqlite

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/watchdog"
)

func TestNoCheckpointGoesIntoAFileThatIsCopiedOverInMidStep(t *testing.T) {
	logger, work := slog.New(slog.DiscardHandler), new(watchdog.Work)
	create := func(schema string) *live.DB {
		path := filepath.Join(t.TempDir(), "app.db")
		require.NoError(t, os.WriteFile(path, nil, 0o600))
		db, err := live.Open(t.Context(), live.Options{Path: path, Logger: logger}, work)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, db.Abandon()) })
		require.NoError(t, db.Conn.Exec(schema))
		require.NoError(t, db.Checkpoint())
		return db
	}
	other, err := os.ReadFile(create("CREATE TABLE other AS SELECT zeroblob(20000)").File.Name())
	require.NoError(t, err)
	db := create("CREATE TABLE t (v)")
	require.NoError(t, db.Conn.Exec("INSERT INTO t VALUES ('only in the WAL')"))
	f := newFollower(db, nil, Options{Logger: logger}, work)
	index, err := f.guard(t.Context())
	require.NoError(t, err)
	f.read = index.Head

	_, err = db.File.WriteAt(other, 0)
	require.NoError(t, err)

	require.ErrorIs(t, f.tidy(t.Context(), index, time.Now()), live.ErrOverwritten)
	after, err := os.ReadFile(db.File.Name())
	require.NoError(t, err)
	require.Equal(t, other, after)
}
