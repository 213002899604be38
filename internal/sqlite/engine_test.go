package sqlite_test

import (
	"bytes"
	"database/sql"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/check"
	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/internal/sqlite"
)

const filledBytes = 4 << 20

// pair is two databases with their engines in this process.
type pair struct {
	*enginetest.Pair
	t                *testing.T
	primary, standby *database
}

func newPair(t *testing.T) *pair {
	t.Parallel()
	p := &pair{t: t, primary: newDatabase(t), standby: newDatabase(t)}
	p.Pair = enginetest.NewPair(t, p.primary, p.standby)
	require.NoError(t, p.primary.Create(t.Context()))
	// SQLite's own randomblob is slow under the race detector.
	noise := make([]byte, filledBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	p.primary.exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n LIMIT 4000)
		INSERT INTO kv SELECT i, substr(?, i * 1000, 1000) FROM n`, noise)
	return p
}

func (p *pair) requireEqual() {
	p.t.Helper()
	p.Wait()
	require.True(p.t, maps.EqualFunc(p.primary.rows(), p.standby.rows(), bytes.Equal), "the replica differs")
}

// stallCopy returns once the standby has committed about half of a copy.
func (p *pair) stallCopy() { p.StallCopy(40, filledBytes/2) }

func (d *database) exec(statement string, args ...any) {
	require.NoError(d.t, d.transact(d.t.Context(), "rwc", func(tx *sql.Tx) error {
		_, err := tx.Exec(statement, args...)
		return err
	}))
}

func (d *database) rows() enginetest.Rows {
	rows, err := d.Rows(d.t.Context())
	require.NoError(d.t, err)
	return rows
}

func flipByte(t *testing.T, path string, offset int64) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data[offset] ^= 0xff
	require.NoError(t, os.WriteFile(path, data, 0o600))
}

func TestDamagedStagingFileIsMendedNotInstalled(t *testing.T) {
	p := newPair(t)
	p.stallCopy()
	p.B.Stop()
	flipByte(t, p.standby.path+".replagent-staging", 100_000)
	before := p.Network.Sent()
	p.B.Start()
	p.requireEqual()
	require.Less(t, p.Network.Sent()-before, int64(filledBytes*6/10))
}

func TestDatabaseThatShrinksDuringACopyArrivesExactly(t *testing.T) {
	p := newPair(t)
	p.stallCopy()
	p.B.Stop()
	p.primary.exec("COMMIT; DELETE FROM kv WHERE key % 10 != 0; VACUUM; BEGIN")
	p.B.Start()
	p.requireEqual()
}

func TestDataThatAppearsDuringAFirstCopyNeedsOverwrite(t *testing.T) {
	p := newPair(t)
	p.stallCopy()
	p.B.Stop()
	require.NoError(t, p.standby.Create(t.Context()))
	p.standby.exec("INSERT INTO kv VALUES (1, 'mine')")
	p.B.Start()
	require.ErrorContains(t, p.B.Failure(), "--overwrite")
	require.Equal(t, enginetest.Rows{1: []byte("mine")}, p.standby.rows())

	unfinished := filepath.Join(filepath.Dir(p.standby.path), ".app.db.aside-20270102T101500.000000Z123")
	require.NoError(t, os.WriteFile(unfinished, nil, 0o600))
	p.B.Options.Overwrite = true
	p.B.Start()
	p.requireEqual()
	require.NoFileExists(t, unfinished)
	require.Len(t, p.B.Status().SetAside, 1)
}

func TestFileThatIsNoDatabaseIsRenamedAside(t *testing.T) {
	p := newPair(t)
	require.NoError(t, os.WriteFile(p.standby.path, []byte("notes"), 0o600))
	p.B.Options.Overwrite = true
	p.Start()
	p.requireEqual()
	kept, err := os.ReadFile(p.B.Status().SetAside[0].Path)
	require.NoError(t, err)
	require.Equal(t, "notes", string(kept))
}

func TestLeftoverWALDoesNotReachANewReplica(t *testing.T) {
	p := newPair(t)
	conn, err := sql.Open("sqlite", p.standby.path)
	require.NoError(t, err)
	_, err = conn.Exec("PRAGMA journal_mode=WAL; CREATE TABLE old (x)")
	require.NoError(t, err)
	frames, err := os.ReadFile(p.standby.path + "-wal")
	require.NoError(t, errors.Join(err, conn.Close(), os.Remove(p.standby.path)))
	require.NoError(t, os.WriteFile(p.standby.path+"-wal", frames, 0o600))

	require.NoError(t, os.Chmod(p.primary.path, 0o640))
	p.Start()
	p.requireEqual()
	require.Empty(t, p.B.Status().SetAside)
	info, err := os.Stat(p.standby.path)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o640), info.Mode())
}

func TestDamageOnTheStandbyCostsOnlyAComparison(t *testing.T) {
	for name, damage := range map[string]func(*pair){
		"its record":          func(p *pair) { flipByte(p.t, filepath.Join(p.standby.dir, "standby.json"), 70) },
		"a page":              func(p *pair) { flipByte(p.t, p.standby.path, 100_000) },
		"the end of its file": func(p *pair) { require.NoError(p.t, os.Truncate(p.standby.path, filledBytes)) },
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			p.Start()
			p.Wait()
			p.B.Stop()
			damage(p)
			before := p.Network.Sent()
			p.B.Start()
			p.requireEqual()
			require.Less(t, p.Network.Sent()-before, int64(filledBytes/2))
		})
	}
}

func TestRestoreOverwritesNothingAndProvesItsResult(t *testing.T) {
	p := newPair(t)
	p.Start()
	p.Wait()
	want := p.primary.rows()
	p.A.Stop()
	p.primary.exec("DELETE FROM kv WHERE key < 100")
	p.A.Start()
	p.requireEqual()
	undoFile, opts := p.B.Status().SetAside[0].Path, p.standby.options(nil)
	p.B.Stop()

	restored := newDatabase(t)
	require.NoError(t, sqlite.Restore(t.Context(), opts, undoFile, restored.path, false))
	require.True(t, maps.EqualFunc(want, restored.rows(), bytes.Equal))
	require.ErrorContains(t, sqlite.Restore(t.Context(), opts, undoFile, restored.path, false), "exists")

	p.standby.exec("DELETE FROM kv WHERE key = 3000")
	wrong := newDatabase(t)
	require.ErrorContains(t, sqlite.Restore(t.Context(), opts, undoFile, wrong.path, false), "does not lead back")
	require.NoFileExists(t, wrong.path)
}

func TestRecordOfANewerVersionIsRefusedByName(t *testing.T) {
	d := newDatabase(t)
	require.NoError(t, os.WriteFile(filepath.Join(d.dir, "standby.json"), []byte(`{"version":2}`), 0o600))
	_, err := d.OpenEngine(false, slog.New(slog.DiscardHandler)).OpenTarget(t.Context())
	require.ErrorContains(t, err, "format 2")
}

func TestCheckNamesEachCaseAndChangesNothing(t *testing.T) {
	create := func(d *database) { require.NoError(t, d.Create(t.Context())) }
	for name, c := range map[string]struct {
		role    ha.Role
		prepare func(*database)
		level   check.Level
		says    string
	}{
		"missing primary":  {ha.RolePrimary, func(*database) {}, check.Problem, "does not exist"},
		"directory":        {ha.RolePrimary, func(d *database) { d.path = d.dir }, check.Problem, "not a regular file"},
		"rollback journal": {ha.RolePrimary, create, check.Note, "WAL mode"},
		"new standby":      {ha.RoleStandby, func(*database) {}, check.OK, "will be copied"},
		"foreign database": {ha.RoleStandby, create, check.Problem, "no record of"},
		"no directory":     {ha.RoleStandby, func(d *database) { d.path += "/app.db" }, check.Problem, "create that directory"},
	} {
		d := newDatabase(t)
		beside := filepath.Join(filepath.Dir(d.path), "*")
		c.prepare(d)
		before, _ := filepath.Glob(beside)
		findings := sqlite.Check(t.Context(), d.options(nil), c.role)
		last := findings[len(findings)-1]
		require.Equal(t, c.level, last.Level, name)
		require.Contains(t, last.Detail, c.says, name)
		after, _ := filepath.Glob(beside)
		require.Equal(t, before, after, name)
	}
}
