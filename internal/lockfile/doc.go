// Package lockfile keeps two agents from using one thing, and tells the second
// who the first is. The kernel ends a lock with its process, so none is ever
// stale, and anyone can ask who holds one without disturbing it.
package lockfile
