package harness

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// MountHint tells a user who may not mount how to run the tests that do.
const MountHint = "run as root, or under `unshare --map-current-user --keep-caps --mount`"

// Disk is a file system in memory that can be made to run out of room.
type Disk struct {
	Dir string

	t    T
	size int64
}

// NewDisk mounts a disk of a size in a new directory, until the test ends. It
// returns nil if this user may not mount.
func NewDisk(t T, size int64) *Disk {
	t.Helper()
	d := &Disk{Dir: Dir(t), t: t, size: size}
	err := unix.Mount("tmpfs", d.Dir, "tmpfs", 0, fmt.Sprintf("size=%d,mode=755", size))
	if errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EACCES) {
		return nil
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Unmount(d.Dir, unix.MNT_DETACH)) })
	return d
}

// Fill leaves only so many bytes free. It shrinks the disk, which to its users
// is the same as someone else's large file, and takes no time.
func (d *Disk) Fill(free int64) {
	d.t.Helper()
	// The kernel refuses if more has been written meanwhile. To it, a size of 0 is no limit.
	Retry(d.t, "the disk to shrink", func() error {
		used, _ := d.Usage()
		return d.resize(max(used+free, 1))
	})
}

// Free undoes Fill.
func (d *Disk) Free() {
	d.t.Helper()
	require.NoError(d.t, d.resize(d.size))
}

// Usage returns the bytes that are used and free.
func (d *Disk) Usage() (used, free int64) {
	d.t.Helper()
	var fs unix.Statfs_t
	require.NoError(d.t, unix.Statfs(d.Dir, &fs))
	return int64(fs.Blocks-fs.Bfree) * fs.Bsize, int64(fs.Bavail) * fs.Bsize
}

func (d *Disk) resize(size int64) error {
	return unix.Mount("", d.Dir, "", unix.MS_REMOUNT, fmt.Sprint("size=", size))
}
