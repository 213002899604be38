// Package sqlite replicates a SQLite database by shipping its pages.
//
// A [Source] reads the application's WAL and writes the pages of each commit to
// the journal. A [Target] writes them into the replica through SQLite, so its
// readers see whole transactions. Both keep a hash of every page, and every
// transaction carries a checksum of the whole database: a replica that differs
// is noticed at once, and after any gap only what differs is sent.
//
// Nothing is added to the user's schema, and nothing is asked of the
// application but WAL mode. docs/sqlite.md has the limits and stored formats.
package sqlite
