// Package transfer defines a base copy as both ends see it: its plan, its
// chunks, and the marks from which it resumes.
//
// # Stages
//
// The first part is the schema. Then come ranges of tables, in parallel. The
// last stage, the mend, is empty unless a snapshot was lost on the way.
//
// # Why the copy is exact
//
// The aim is that each table, by itself, ends as some one snapshot saw it. The
// standby then replays the journal from the plan's start, and skips for each
// table the transactions that its snapshot saw. Every snapshot of a copy sees
// all that comes before that start, and the journal up to the copy's end holds
// all that any of them sees, so each transaction takes effect exactly once.
//
// A table whose ranges were all read under one snapshot is already there. One
// with no key is a single range, and starts again if its snapshot is lost.
//
// Any other table was read under snapshots from an oldest to a newest. A row
// that no transaction changed between them was sent exactly once, because it
// kept its place: its key, or its ctid when the table is read in physical
// order, which therefore starts again if it is rewritten. Every other row has
// its key in the journal, old or new, in a transaction that the newest
// snapshot sees and the oldest does not. For each such key the mend has the
// standby forget its rows, and sends what the newest snapshot has under it. So
// nothing compares keys outside the server, and a key that moved behind the
// cursor arrives with its TOASTed values. A TRUNCATE among those transactions
// clears the table, and all rows since are in the journal like any others.
//
// If the mend's own snapshot is lost, it finishes the pass under a later one.
// Each row is then right as of some time between the two, which is the same
// problem on a smaller scale, and another pass solves it.
//
// TRUNCATE alone does not respect snapshots: after it commits, an older one
// finds the table empty. Such a table lacks rows that its snapshot had, so
// replay skips every change to a table that a later TRUNCATE wipes out.
//
// A materialized view is a table with no key, and each refresh a TRUNCATE with its rows.
//
// No snapshot of a copy sees a schema change that follows its start. So the
// standby replays up to the first such change, and applies the rest as a finished
// replica. A change that keeps a table from being read as it was ends the plan.
//
// # Resync
//
// A standby that keeps its tables describes them in a [Basis]. Beside the schema,
// the primary sums each of them under one snapshot, and the [Comparison] records
// that snapshot and the buckets that differ. The other buckets are then just what
// a range would have read under it, so ranges send only the rows of those that
// differ, that snapshot counts as their oldest, and the argument above holds.
//
// The standby gathers what arrives for a kept table, and notes what it is told to
// forget or clear. Only at the finish does it change the table, in one transaction.
package transfer
