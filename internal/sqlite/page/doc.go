// Package page describes a SQLite database as numbered pages: its header, a
// table of page hashes with one checksum folded from them, and the forms in
// which pages travel. It opens no database.
package page
