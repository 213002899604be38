package lockfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	version = 1
	// A new holder writes its name just after it takes the lock.
	nameAttempts = 20
	namePause    = 10 * time.Millisecond
	maxFile      = 64 << 10
)

// HeldError names the agent that holds a lock. Its fields are zero if the
// file does not say, or is of a newer version.
type HeldError struct {
	Version int    `json:"version"`
	PID     int    `json:"pid"`
	DataDir string `json:"data_dir"`
}

func (e *HeldError) Error() string {
	if e.PID == 0 {
		return "in use by another agent"
	}
	return fmt.Sprintf("in use by another agent (pid %d, data directory %s)", e.PID, e.DataDir)
}

// Lock is a lock that this process holds.
type Lock struct{ file *os.File }

// Acquire takes the lock at path for the agent of a data directory, or returns
// a *HeldError.
func Acquire(path, dataDir string) (*Lock, error) {
	for {
		// Others may read it, so that an agent of another user can name this one.
		// The directory may be the application's, so a link there is not followed.
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o644)
		if err != nil {
			return nil, errors.Join(Probe(path), err)
		}
		current, err := take(file, dataDir)
		if current && err == nil {
			return &Lock{file}, nil
		}
		file.Close()
		if err != nil {
			return nil, err
		}
	}
}

// take locks the file, and reports whether it still has its name: the last
// holder may have removed it since it was opened.
func take(file *os.File, dataDir string) (current bool, err error) {
	err = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if errors.Is(err, unix.EAGAIN) {
		return false, holder(file)
	}
	if err != nil {
		return false, fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	if current, err = isCurrent(file); !current {
		return false, err
	}
	if err := file.Truncate(0); err != nil {
		return false, err
	}
	err = json.NewEncoder(file).Encode(HeldError{version, os.Getpid(), dataDir})
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return true, nil // The lock holds without a name, and a full disk must not keep its agent down.
	}
	return true, err
}

func isCurrent(file *os.File) (bool, error) {
	opened, err := file.Stat()
	if err != nil {
		return false, err
	}
	named, err := os.Lstat(file.Name())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && os.SameFile(opened, named), err
}

// Release removes the file and ends the lock.
func (l *Lock) Release() error {
	current, err := isCurrent(l.file)
	if current {
		err = os.Remove(l.file.Name())
	}
	return errors.Join(err, l.file.Close())
}

// Probe returns a *HeldError if the lock at path is held, and nil if it is
// free. It takes no lock and creates nothing.
func Probe(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &lock); err != nil {
		return fmt.Errorf("test the lock %s: %w", path, err)
	}
	if lock.Type == unix.F_UNLCK {
		return nil
	}
	return holder(file)
}

func holder(file *os.File) *HeldError {
	for range nameAttempts {
		var held HeldError
		if json.NewDecoder(io.NewSectionReader(file, 0, maxFile)).Decode(&held) == nil && held.Version == version {
			return &held
		}
		time.Sleep(namePause)
	}
	return &HeldError{}
}
