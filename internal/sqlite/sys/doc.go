// Package sys holds the Linux system calls that the SQLite engine needs:
// byte-range locks, file events and writeback.
package sys
