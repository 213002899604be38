// Package apply writes the journal's changes to a standby's tables.
//
// Changes gather in memory, table by table, where those to one row collapse
// into their net effect. Each few megabytes, and at each commit, a table's
// changes become at most five statements that take the rows as arrays: clear,
// delete, update, move, insert. Many inserts go by COPY, and so do the new
// versions of rows whose updates would not stay in their pages. The statements
// are sent together, and the server works on them while the next are gathered.
//
// The state after any prefix of the stream satisfies every immediate
// constraint, so only the order within one statement could trip one. A row
// whose key or unique columns change is therefore moved: all such rows are
// deleted before any is inserted again. Foreign keys, deferrable constraints
// and triggers do not act in a replica's session.
//
// A table with no key is a multiset, in which rows are matched by their text.
//
// Every statement must touch exactly the rows that it names, or the
// transaction fails with [ErrMismatch].
package apply
