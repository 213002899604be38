package sys

import "time"

// LockKind is the strength of a byte-range lock.
type LockKind int

// The kinds of lock.
const (
	Unlocked LockKind = iota
	Shared
	Exclusive
)

// Range is a run of bytes to lock.
type Range struct{ Start, Length int64 }

// Inode is what the portable file information leaves out.
type Inode struct {
	UID, GID int
	// Changed is when the file was last written, renamed or unlinked.
	Changed time.Time
}

// WritebackBytes of a large file are written before the disk is told to start on them.
const WritebackBytes = 2 << 20
