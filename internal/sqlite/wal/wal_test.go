package wal_test

import (
	"bytes"
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/wal"
)

const size page.Size = 512

// application writes a real log, with pages 1 and 2 in frames 1 and 2.
type application struct {
	t    testing.TB
	db   *sql.DB
	path string
}

func newApplication(t testing.TB, query string) *application {
	a := &application{t: t, path: filepath.Join(t.TempDir(), "app.db")}
	var err error
	a.db, err = sql.Open("sqlite", "file:"+a.path+query)
	require.NoError(t, err)
	a.db.SetMaxOpenConns(1)
	t.Cleanup(func() { require.NoError(t, a.db.Close()) })
	a.exec("PRAGMA page_size=512; PRAGMA journal_mode=WAL; CREATE TABLE t (v)")
	return a
}

// exec returns the head afterwards.
func (a *application) exec(statements string) wal.Head {
	_, err := a.db.Exec(statements)
	require.NoError(a.t, err)
	index, err := wal.ReadIndex(bytes.NewReader(a.file("-shm")))
	require.NoError(a.t, err)
	return index.Head
}

func (a *application) file(suffix string) []byte {
	data, err := os.ReadFile(a.path + suffix)
	require.NoError(a.t, err)
	return data
}

func (a *application) log() *wal.Log { return wal.NewLog(bytes.NewReader(a.file("-wal")), size) }

func ignore(uint64) {}

const insert = "INSERT INTO t VALUES (random());"

func TestScanFindsEachCommitAndItsPages(t *testing.T) {
	a := newApplication(t, "")
	from := a.exec(insert)
	to := a.exec(insert + "INSERT INTO t VALUES ('needle')")
	run, err := a.log().Scan(from, to, ignore)
	require.NoError(t, err)
	require.Equal(t, wal.Run{First: 4, Pages: []page.Number{2, 2}, Commits: 2}, run)
	require.True(t, run.Explains(from, to))
	from.Change--
	require.False(t, run.Explains(from, to), "a missed commit went unnoticed")

	data := make([]byte, size)
	require.NoError(t, a.log().ReadPage(5, data))
	require.Contains(t, string(data), "needle")
}

func TestScanStartsAtFrameOneOfANewLog(t *testing.T) {
	a := newApplication(t, "")
	from := a.exec(insert + "PRAGMA wal_checkpoint")
	to := a.exec(insert)
	run, err := a.log().Scan(from, to, ignore)
	require.NoError(t, err)
	require.Equal(t, wal.Run{First: 1, Pages: []page.Number{2}, Commits: 1}, run)
}

func TestPaddingIsNotTakenForCommits(t *testing.T) {
	a := newApplication(t, "?psow=0&_pragma=synchronous(full)")
	from := a.exec(insert)
	to := a.exec(insert + insert)
	run, err := a.log().Scan(from, to, ignore)
	require.NoError(t, err)
	require.Positive(t, run.Repeats)
	require.EqualValues(t, 2, run.Commits-run.Repeats)
	require.True(t, run.Explains(from, to))
}

func TestAnyDamagedByteOrLostEndBreaksTheScan(t *testing.T) {
	a := newApplication(t, "")
	head, whole := a.exec(insert), a.file("-wal")
	for at := range whole {
		damaged := bytes.Clone(whole)
		damaged[at] ^= 0x10
		for _, log := range [][]byte{damaged, whole[:at]} {
			_, err := wal.NewLog(bytes.NewReader(log), size).Scan(wal.Head{}, head, ignore)
			require.ErrorIs(t, err, wal.ErrBroken, "byte %d", at)
		}
	}
}

func TestFramesThatOlderVersionsLeaveUnsignedAreRead(t *testing.T) {
	a := newApplication(t, "")
	head := a.exec(insert + insert + insert)
	for _, frame := range []int{4, 5} {
		file := a.file("-wal")
		clear(file[32+(frame-1)*(24+int(size)):][8:24])
		run, err := wal.NewLog(bytes.NewReader(file), size).Scan(wal.Head{}, head, ignore)
		require.NoError(t, err)
		require.Equal(t, wal.Run{First: 1, Pages: []page.Number{1, 2, 2, 2, 2}, Commits: 4, Unsigned: 1}, run)
	}
}

func TestRestartIsBridgedOnlyIfEveryCommitIsFound(t *testing.T) {
	const restart = "PRAGMA wal_checkpoint;" + insert
	repeat := func(n int) string { return string(bytes.Repeat([]byte(insert), n)) }
	for name, c := range map[string]struct {
		unseen  string
		commits uint32
		bridged bool
	}{
		"nothing before the restart":  {restart, 0, true},
		"many commits before it":      {repeat(20) + restart, 20, true},
		"they are overwritten":        {insert + restart + repeat(6), 0, false},
		"they are truncated":          {insert + "PRAGMA wal_checkpoint(TRUNCATE);" + insert, 0, false},
		"a whole log came in between": {restart + restart, 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			a := newApplication(t, "")
			from := a.exec(insert)
			to := a.exec(c.unseen)
			remains, err := a.log().Remains(from, 1<<20)
			require.NoError(t, err)
			run, err := a.log().Scan(from, to, ignore)
			require.NoError(t, err)
			require.Equal(t, c.commits, remains.Commits)
			require.Equal(t, c.bridged, wal.Bridges(from, remains.Run, run, to))
			for i := range remains.Pages {
				want := make([]byte, size)
				require.NoError(t, a.log().ReadPage(remains.First+uint32(i), want))
				require.Equal(t, want, remains.Page(i))
			}
		})
	}
}

func TestHalfWrittenIndexIsTorn(t *testing.T) {
	a := newApplication(t, "")
	before := a.file("-shm")
	a.exec(insert)
	for _, shm := range [][]byte{nil, make([]byte, wal.IndexSize), append(before[:48], a.file("-shm")[48:]...)} {
		_, err := wal.ReadIndex(bytes.NewReader(shm))
		require.ErrorIs(t, err, wal.ErrTorn)
	}
}

func FuzzLog(f *testing.F) {
	a := newApplication(f, "")
	a.exec(insert)
	f.Add(a.file("-shm")[:wal.IndexSize], a.file("-wal"))
	f.Add(a.file("-shm")[:wal.IndexSize], a.file("-wal")[:700])
	f.Add(wal.EmptyIndex(1, 2), []byte{})
	f.Fuzz(func(t *testing.T, shm, file []byte) {
		index, err := wal.ReadIndex(bytes.NewReader(shm))
		if err != nil {
			return
		}
		log := wal.NewLog(bytes.NewReader(file), size)
		if run, err := log.Scan(wal.Head{}, index.Head, ignore); err == nil {
			require.Len(t, run.Pages, int(index.Frame))
			require.NotContains(t, run.Pages, page.Number(0))
		} else {
			require.ErrorIs(t, err, wal.ErrBroken)
		}
		_, err = log.Remains(index.Head, 1<<20)
		require.NoError(t, err)
	})
}
