// Package change defines what the engine keeps in the journal.
//
// A journal transaction is a format byte and then records, each a varint length
// and a body whose first byte is its [Kind]. Relation, Insert, Update, Delete
// and Truncate are pgoutput's own messages, of protocol 1 with values as text,
// byte for byte, or made to look like them for the rows of a rewritten table.
// Begin separates the database's transactions, of which there may be many. Every
// journal transaction describes each relation before using it, so it can be read
// with nothing that came before.
package change
