package gate_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/replagent/replagent/internal/sqlite/gate"
	"github.com/replagent/replagent/internal/sqlite/sys"
	"github.com/replagent/replagent/internal/sqlite/wal"
)

// fixture is an application with no busy timeout, and a gate that has a guard.
type fixture struct {
	*gate.Gate
	t        *testing.T
	app      *sql.DB
	shm, log *os.File
}

const (
	insert     = "INSERT INTO t VALUES (random());"
	checkpoint = "PRAGMA wal_checkpoint;"
)

func newFixture(t *testing.T) *fixture {
	path := filepath.Join(t.TempDir(), "app.db")
	app, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	app.SetMaxOpenConns(1)
	f := &fixture{t: t, app: app}
	t.Cleanup(func() { require.NoError(t, app.Close()) })
	_, err = app.Exec("PRAGMA journal_mode=WAL; CREATE TABLE t (v)")
	require.NoError(t, err)
	f.shm, f.log = f.open(path+"-shm"), f.open(path+"-wal")
	f.Gate = gate.New(f.shm)
	f.guard()
	return f
}

func (f *fixture) open(path string) *os.File {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { require.NoError(f.t, file.Close()) })
	return file
}

func (f *fixture) index() wal.Index {
	index, err := wal.ReadIndex(f.shm)
	require.NoError(f.t, err)
	return index
}

func (f *fixture) exec(statements string) wal.Index {
	_, err := f.app.Exec(statements)
	require.NoError(f.t, err)
	return f.index()
}

func (f *fixture) guard() {
	ok, err := f.Guard(f.index())
	require.NoError(f.t, err)
	require.True(f.t, ok)
}

func (f *fixture) park(read wal.Index) bool {
	decided, err := f.Park(read.Head)
	require.NoError(f.t, err)
	require.True(f.t, decided)
	return f.Parked()
}

func TestGuardAllowsCheckpointsButNoRestart(t *testing.T) {
	f := newFixture(t)
	before := f.exec(insert + checkpoint)
	require.Equal(t, before.Frame, before.Backfilled)
	require.Equal(t, before.Frame+1, f.exec(insert).Frame)
}

func TestParkedGateAllowsOneRestartAndNoCheckpoint(t *testing.T) {
	f := newFixture(t)
	before := f.exec(insert + checkpoint)
	require.True(t, f.park(before))
	after := f.exec(insert + checkpoint + insert)
	require.NotEqual(t, before.Salts, after.Salts)
	require.EqualValues(t, 2, after.Frame)
	require.Zero(t, after.Backfilled)

	f.guard()
	require.EqualValues(t, 2, f.exec(checkpoint).Backfilled)
}

func TestGateDoesNotParkOverFramesUnreadOrNotCheckpointed(t *testing.T) {
	f := newFixture(t)
	read := f.exec(insert)
	require.False(t, f.park(read))
	f.exec(insert + checkpoint)
	require.False(t, f.park(read))
	require.Equal(t, read.Salts, f.exec(insert).Salts)
}

func TestGuardLeavesASlotWithAStaleMark(t *testing.T) {
	f := newFixture(t)
	const lastMark = 100 + 4*(wal.ReadSlots-1)
	_, err := f.shm.WriteAt(make([]byte, 4), lastMark)
	require.NoError(t, err)
	require.Zero(t, f.exec(insert+checkpoint).Backfilled)
	f.guard()
	index := f.exec(checkpoint)
	require.Equal(t, index.Frame, index.Backfilled)
}

func TestApplicationGoesOnFromAnEmptiedLog(t *testing.T) {
	f := newFixture(t)
	read := f.exec(insert + checkpoint)
	require.True(t, f.park(read))
	head, err := f.Empty(f.log, read.Head)
	require.NoError(t, err)
	require.Equal(t, wal.Head{Change: read.Change, Salts: head.Salts}, head)
	info, err := f.log.Stat()
	require.NoError(t, err)
	require.Zero(t, info.Size())

	after := f.exec(insert + checkpoint)
	require.Zero(t, after.Backfilled, "the gate is no longer parked")
	run, err := wal.NewLog(f.log, after.Size).Scan(head, after.Head, func(uint64) {})
	require.NoError(t, err)
	require.True(t, run.Explains(head, after.Head))
	var rows int
	require.NoError(t, f.app.QueryRow("SELECT count(*) FROM t").Scan(&rows))
	require.Equal(t, 2, rows)
}

func TestLogInUseIsNotEmptied(t *testing.T) {
	for name, use := range map[string]func(*fixture){
		"by a reader":     func(f *fixture) { f.exec("BEGIN; SELECT * FROM t") },
		"by a new commit": func(f *fixture) { f.exec(insert) },
		"by a writer between read locks": func(f *fixture) {
			ok, err := sys.TryLock(f.open(f.shm.Name()), sys.Exclusive, sys.Range{Start: 120, Length: 1})
			require.NoError(f.t, err)
			require.True(f.t, ok)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			read := f.exec(insert + checkpoint)
			require.True(t, f.park(read))
			use(f)
			before := f.index()
			head, err := f.Empty(f.log, read.Head)
			require.NoError(t, err)
			require.Equal(t, read.Head, head)
			require.Equal(t, before, f.index())
		})
	}
}
