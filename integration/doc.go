// Package integration tests replagent as its users meet it: the real binary,
// real databases, and a network that fails. It needs Linux and the sqlite3
// program.
package integration
