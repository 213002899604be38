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

// SkipUnlessSyncsShow skips a test where AssertSynced could not tell: before
// Linux 6.5, and on such file systems as tmpfs and overlayfs.
func SkipUnlessSyncsShow(t *testing.T) {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "probe"))
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteString("unsynced")
	require.NoError(t, err)
	before, err := unsyncedPages(file)
	require.NoError(t, file.Sync())
	if after, _ := unsyncedPages(file); err != nil || before == 0 || after > 0 {
		t.Skip("the kernel does not show which pages of a temporary file are unsynced")
	}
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
