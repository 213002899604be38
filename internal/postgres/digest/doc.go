// Package digest hashes what a database holds, inside its server, so that two
// databases can be compared with little leaving either.
//
// A row's hash covers every column that the primary sends, and tells apart all
// values that print differently, whether or not their type can be compared or
// hashed. It is the same on every supported version of one byte order. Rows are
// dealt into buckets by key, or by their whole value if they have none, and a
// bucket is the sum of its hashes, so twin rows count as often as they occur.
//
// A [View] presents the tables, the schema and the sequences of one snapshot to
// package verify. A [Tally] also serves a copy that builds on what a standby has.
package digest
