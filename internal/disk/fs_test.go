package disk_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/disk/disktest"
)

func TestWhatIsSyncedOrReplacedIsOnTheDisk(t *testing.T) {
	files, path := disk.System(), filepath.Join(disktest.Dir(t), "file")
	require.NoError(t, files.Replace(path, []byte("replaced")))
	disktest.AssertSynced(t, path)

	file, err := files.Open(path, os.O_RDWR)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte("written"), 0)
	require.NoError(t, err)
	require.NoError(t, file.Sync())
	disktest.AssertSynced(t, path)
}
