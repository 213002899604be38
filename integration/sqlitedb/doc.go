// Package sqlitedb plays the application and the judge of a SQLite file in
// tests and benchmarks. Whether two files are equal is decided by the sqlite3
// program, which shares no code with the agent.
package sqlitedb
