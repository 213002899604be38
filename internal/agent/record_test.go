package agent

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/config"
)

func mustSite(t *testing.T, cfg config.Config) site {
	t.Helper()
	s, err := newSite(cfg)
	require.NoError(t, err)
	return s
}

// ranOnce leaves what a primary on dir/a.db would have.
func ranOnce(t *testing.T, dir string) (site, record) {
	t.Helper()
	s := mustSite(t, config.Config{DB: filepath.Join(dir, "a.db")})
	require.NoError(t, makePrivate(s.path(journalName)))
	require.NoError(t, os.WriteFile(s.DB, nil, 0o600))
	r := s.newRecord()
	require.NoError(t, r.write(s.DataDir))
	return s, r
}

func TestAbsentUnreadableDamagedAndNewerRecordsDiffer(t *testing.T) {
	s, _ := ranOnce(t, t.TempDir())
	path := s.path(recordName)
	for text, want := range map[string]string{
		``:                         "is damaged",
		`{}`:                       "is damaged",
		`{"version":1}`:            "is damaged",
		`{"engine":7,"version":2}`: "format version 2",
	} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := s.storedRecord()
		require.ErrorContains(t, err, want)
	}

	require.NoError(t, os.Remove(path))
	_, err := s.storedRecord()
	require.ErrorContains(t, err, "has journal but no node.json")

	require.NoError(t, os.Mkdir(path, 0o700))
	_, err = s.storedRecord()
	require.ErrorContains(t, err, "cannot read")
}

func TestDataDirectoryStaysWithItsDatabase(t *testing.T) {
	dir := t.TempDir()
	s, r := ranOnce(t, dir)
	storedFor := func(db, dataDir string) error {
		stored, err := mustSite(t, config.Config{DB: db, DataDir: dataDir}).storedRecord()
		if err == nil {
			require.Equal(t, r, stored)
		}
		return err
	}
	other, link := filepath.Join(dir, "b.db"), filepath.Join(dir, "link.db")
	require.NoError(t, os.Symlink("a.db", link))
	require.NoError(t, storedFor(link, s.DataDir))
	require.ErrorContains(t, storedFor(other, s.DataDir), "belongs to "+s.DB)
	require.NoError(t, os.Remove(link))

	copied := t.TempDir()
	require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
	require.NoError(t, storedFor(filepath.Join(copied, "a.db"), ""), "copied together")

	require.NoError(t, os.Rename(s.DB, other))
	require.NoError(t, storedFor(other, s.DataDir), "moved")
}

func TestLockIsBesideTheRealFileEvenBeforeItExists(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "real", "sub"), 0o700))
	require.NoError(t, os.Symlink("real/sub", filepath.Join(dir, "short")))
	require.NoError(t, os.Symlink("../a.db", filepath.Join(dir, "short", "link.db")))
	s := mustSite(t, config.Config{DB: filepath.Join(dir, "short", "link.db")})
	require.Equal(t, filepath.Join(dir, "real", "a.db.replagent-lock"), s.dbLock())
}

func TestSharedDirectoryKeepsItsMode(t *testing.T) {
	modeAfter := func(dir string) os.FileMode {
		require.NoError(t, os.Chmod(dir, 0o755))
		require.NoError(t, makePrivate(dir))
		info, err := os.Stat(dir)
		require.NoError(t, err)
		return info.Mode().Perm()
	}
	dir := t.TempDir()
	require.Equal(t, os.FileMode(0o700), modeAfter(dir))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "app.db"), nil, 0o600))
	require.Equal(t, os.FileMode(0o755), modeAfter(dir))
}

func TestShellWordQuotesWhatAShellWouldRead(t *testing.T) {
	require.Equal(t, "wss://a:7400", shellWord("wss://a:7400"))
	require.Equal(t, `'it'\''s $x.db'`, shellWord("it's $x.db"))
}
