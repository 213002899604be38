package sys

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Watch returns a file from which a read returns once any of the paths has
// been written, closed, renamed or unlinked. While nobody reads, the kernel
// merges events.
func Watch(paths ...string) (*os.File, error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("watch for commits (is fs.inotify.max_user_instances too low?): %w", err)
	}
	events := os.NewFile(uintptr(fd), "inotify")
	for _, path := range paths {
		if _, err := unix.InotifyAddWatch(fd, path, unix.IN_MODIFY|unix.IN_ATTRIB|unix.IN_CLOSE|unix.IN_MOVE_SELF); err != nil {
			_ = events.Close()
			return nil, fmt.Errorf("watch %s: %w", path, err)
		}
	}
	return events, nil
}

// Nap sleeps for about d, where the runtime's timers would round up to a
// millisecond. A signal may end it early.
func Nap(d time.Duration) {
	length := unix.NsecToTimespec(d.Nanoseconds())
	_ = unix.Nanosleep(&length, nil)
}
