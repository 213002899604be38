// Package live holds a database open while other processes use it: one SQLite
// connection, and descriptors of the database, -wal and -shm files.
//
// Closing any descriptor of a file drops every POSIX lock that the process has
// on it, SQLite's included. So a [DB] opens each file once and closes them all
// after the connection, and nothing else in the agent may open them meanwhile.
package live
