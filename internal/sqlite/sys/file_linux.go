package sys

import (
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// InodeOf returns the details of a file that was found by a stat.
func InodeOf(info fs.FileInfo) Inode {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return Inode{}
	}
	return Inode{UID: int(stat.Uid), GID: int(stat.Gid), Changed: time.Unix(stat.Ctim.Unix())}
}

// Writable returns an error unless this process may read and write path.
func Writable(path string) error {
	return unix.Faccessat(unix.AT_FDCWD, path, unix.R_OK|unix.W_OK, unix.AT_EACCESS)
}

// SyncData makes the contents of f durable, without waiting for its times.
func SyncData(f *os.File) error {
	return os.NewSyscallError("fdatasync", unix.Fdatasync(int(f.Fd())))
}

// StartWriteback begins to write a range to the disk, so that a later sync
// finds little left. That sync is also what reports a failure.
func StartWriteback(f *os.File, r Range) {
	_ = unix.SyncFileRange(int(f.Fd()), r.Start, r.Length, unix.SYNC_FILE_RANGE_WRITE)
}

// NoFollow is the flag that keeps an open from following a symbolic link.
const NoFollow = unix.O_NOFOLLOW

// RenameNew renames a file, unless the new name is taken.
func RenameNew(from, to string) error {
	if err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE); err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}
