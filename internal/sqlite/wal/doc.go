// Package wal decodes SQLite's write-ahead log and the header of its index,
// the -wal and -shm files. It takes no locks: the caller sees to it that the
// frames it asks for stay in place.
package wal

import "errors"

// ErrBroken means that the log does not hold the frames that its index
// promises, so that changes may have been missed.
var ErrBroken = errors.New("the WAL does not continue from where it was last read")
