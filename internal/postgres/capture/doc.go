// Package capture follows a primary's database into the journal.
//
// Rows come from a logical slot, and so do the schema changes that the triggers
// of package ddl capture. What no slot carries (sequences, large objects, and
// other schema changes) is found by a survey of the catalog, about once a
// second and at every Flush, and is written between the slot's transactions.
//
// # No gap and no repeat
//
// Each journal commit is marked with the end of the last commit record in it,
// and the slot is told of a place in the WAL only once that place is durable
// here: in a mark or, when the WAL held nothing for us, in a small file. So:
//
//   - A slot ahead of both was advanced or recreated by someone else.
//   - A slot behind the mark has rewound in a crash. It must then send the
//     marked commit again, at the same place and time, and all up to it is
//     skipped. If it does not, the server was restored from a backup.
//   - The mark also names the server, timeline, database and publication.
//
// Any mismatch, like a missing or invalidated slot, restarts the journal, and
// every standby takes a new copy.
//
// # Committed but not yet visible
//
// A commit reaches the slot when its record is flushed, and new snapshots only
// later: much later, if it waits for a synchronous standby. A copy that began
// at the journal's head could miss it twice. So the ids of journaled
// transactions are kept until a snapshot has seen them, the mark says from where
// to find them again after a restart, and [Capturer.Origin] waits for them.
package capture
