package sys

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// TryLock sets the lock that f holds on a range, and reports false if another
// holder is in the way. The lock belongs to the open file and not to the
// process, so it holds against this process's own SQLite connections too.
func TryLock(f *os.File, kind LockKind, r Range) (bool, error) {
	_, err := fcntl(f, unix.F_OFD_SETLK, kind, r)
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return false, nil
	}
	return err == nil, err
}

// Locked reports whether anyone but f holds a lock on a range.
func Locked(f *os.File, r Range) (bool, error) {
	lock, err := fcntl(f, unix.F_OFD_GETLK, Exclusive, r)
	return err == nil && lock.Type != unix.F_UNLCK, err
}

// LockedElsewhere is [Locked], but ignores this process's SQLite connections.
func LockedElsewhere(f *os.File, r Range) (bool, error) {
	lock, err := fcntl(f, unix.F_GETLK, Exclusive, r)
	return err == nil && lock.Type != unix.F_UNLCK, err
}

func fcntl(f *os.File, command int, kind LockKind, r Range) (unix.Flock_t, error) {
	types := [...]int16{Unlocked: unix.F_UNLCK, Shared: unix.F_RDLCK, Exclusive: unix.F_WRLCK}
	lock := unix.Flock_t{Type: types[kind], Start: r.Start, Len: r.Length}
	if err := unix.FcntlFlock(f.Fd(), command, &lock); err != nil {
		return lock, fmt.Errorf("lock %s: %w", f.Name(), err)
	}
	return lock, nil
}
