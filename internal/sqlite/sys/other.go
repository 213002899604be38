//go:build !linux

package sys

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
)

// Supported returns an error where the engine cannot run.
func Supported() error {
	return fmt.Errorf("replicating SQLite needs Linux: %w", errors.ErrUnsupported)
}

// TryLock needs Linux.
func TryLock(*os.File, LockKind, Range) (bool, error) { return false, Supported() }

// Locked needs Linux.
func Locked(*os.File, Range) (bool, error) { return false, Supported() }

// LockedElsewhere needs Linux.
func LockedElsewhere(*os.File, Range) (bool, error) { return false, Supported() }

// Watch needs Linux.
func Watch(...string) (*os.File, error) { return nil, Supported() }

// Writable needs Linux.
func Writable(string) error { return Supported() }

// InodeOf needs Linux.
func InodeOf(fs.FileInfo) Inode { return Inode{} }

// Nap sleeps for d.
func Nap(d time.Duration) { time.Sleep(d) }

// SyncData makes the contents of f durable.
func SyncData(f *os.File) error { return f.Sync() }

// StartWriteback is a hint, which only Linux takes.
func StartWriteback(*os.File, Range) {}

// NoFollow needs Linux.
const NoFollow = 0

// RenameNew needs Linux.
func RenameNew(string, string) error { return Supported() }
