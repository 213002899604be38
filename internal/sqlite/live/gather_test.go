package live

import (
	"database/sql"
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/sqlite/wal"
	"github.com/replagent/replagent/watchdog"
)

// openBeside returns a database whose transactions spill at once, and an ordinary connection to it.
func openBeside(t *testing.T, pageSize int) (*DB, *sql.DB) {
	path := filepath.Join(t.TempDir(), "app.db")
	other, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	other.SetMaxOpenConns(1)
	_, err = other.Exec(fmt.Sprintf("PRAGMA page_size=%d; PRAGMA journal_mode=WAL; CREATE TABLE t(id INTEGER PRIMARY KEY, n, body)", pageSize))
	require.NoError(t, err)
	db, err := Open(t.Context(), Options{Path: path, Logger: slog.New(slog.DiscardHandler)}, new(watchdog.Work))
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, other.Close())
		require.NoError(t, db.Close())
	})
	require.NoError(t, db.Conn.Exec("PRAGMA cache_size=2"))
	return db, other
}

func insertPages(pages, pageSize int) string {
	return fmt.Sprintf(`WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < %d)
		INSERT INTO t(n, body) SELECT 1, randomblob(%d) FROM s`, pages, pageSize*3/4)
}

func requireSound(t *testing.T, db *DB, other *sql.DB, wantSum int) {
	t.Helper()
	index, err := db.Index(t.Context())
	require.NoError(t, err)
	_, err = wal.NewLog(db.WAL, db.Size).Scan(wal.Head{}, index.Head, func(uint64) {})
	require.NoError(t, err)
	var (
		verdict string
		sum     int
	)
	require.NoError(t, other.QueryRow("SELECT (SELECT * FROM pragma_integrity_check), sum(n) FROM t").Scan(&verdict, &sum))
	require.Equal(t, "ok", verdict)
	require.Equal(t, wantSum, sum)
}

func TestCommitLeavesEveryFrameInTheLog(t *testing.T) {
	for _, pageSize := range []int{512, 4096, 65536} {
		t.Run(fmt.Sprint(pageSize), func(t *testing.T) {
			db, other := openBeside(t, pageSize)
			// The update reads frames that are held back, and rewrites them in place.
			for _, statement := range []string{"BEGIN", insertPages(50, pageSize), "UPDATE t SET n = 2", "COMMIT"} {
				require.NoError(t, db.Conn.Exec(statement))
			}
			requireSound(t, db, other, 100)
			require.NoError(t, db.Conn.Exec(insertPages(1, pageSize)))
			requireSound(t, db, other, 101)
		})
	}
}

func TestFramesOfARollbackNeverOverwriteAnotherWriters(t *testing.T) {
	db, other := openBeside(t, 4096)
	require.NoError(t, db.Conn.Exec("BEGIN"))
	require.NoError(t, db.Conn.Exec(insertPages(20, 4096)))
	require.NotZero(t, at[shared](db.shared).frames.length, "frames held back")
	require.NoError(t, db.Conn.Exec("ROLLBACK"))

	_, err := other.Exec(insertPages(30, 4096))
	require.NoError(t, err)
	require.NoError(t, db.Conn.Exec(insertPages(1, 4096)))
	requireSound(t, db, other, 31)
}
