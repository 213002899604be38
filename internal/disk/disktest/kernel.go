package disktest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func unsyncedPages(file *os.File) (uint64, error) {
	var pages unix.Cachestat_t
	err := unix.Cachestat(uint(file.Fd()), &unix.CachestatRange{}, &pages, 0)
	return pages.Dirty + pages.Writeback, err
}

// Dir returns a temporary folder on a disk, even if TMPDIR is in memory. It skips
// the test where AssertSynced could not tell: before Linux 6.5, and on overlayfs.
func Dir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("/var/tmp", "replagent") //nolint:usetesting // t.TempDir follows TMPDIR
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	file, err := os.Create(filepath.Join(dir, "probe"))
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteString("unsynced")
	require.NoError(t, err)
	before, err := unsyncedPages(file)
	require.NoError(t, file.Sync())
	if after, _ := unsyncedPages(file); err != nil || before == 0 || after > 0 {
		t.Skipf("the kernel does not show which pages are unsynced in %s", dir)
	}
	return dir
}

// AssertSynced fails a test if the kernel has pages of a file that a power loss
// would take. It closes a descriptor, which ends the process's POSIX locks on it.
func AssertSynced(t *testing.T, path string) {
	t.Helper()
	file, err := os.Open(path)
	if !assert.NoError(t, err) {
		return
	}
	defer file.Close()
	pages, err := unsyncedPages(file)
	assert.NoError(t, err)
	assert.Zero(t, pages, "pages of %s are not synced", path)
}
