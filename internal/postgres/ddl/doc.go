// Package ddl carries schema changes from a primary to its standbys.
//
// # States, not statements
//
// An event trigger never looks for the text of a command. It finds the catalog
// rows that the command wrote, and describes their objects as they now are, with
// every name in full. So nothing depends on how the command was sent, on the
// search path or on temporary objects, and names that the server chose are kept.
// A standby describes its own objects with the same code, runs the statements of
// the facets that differ, and describes them again to prove that none does.
//
// # In the user's transaction
//
// Descriptions are rows of the published table replagent.log, deleted as soon as
// they are inserted. They commit or roll back with the command, and reach the
// slot in order with its rows, whether or not the agent is running. So do all the
// rows of a table that was rewritten or has just been published: a standby
// empties it, alters it and fills it in the one transaction. The same goes for a
// materialized view that is refreshed, and for an extension's tables after its script.
//
// # Trust
//
// Only a superuser can insert into the log. The triggers run nothing that an
// ordinary role wrote, and a standby runs what may evaluate such code as its owner.
//
// # What is missed
//
// A trigger that fails says so in the log, and lets the command succeed. Commands
// that fire no trigger are found by [Audit]. A standby that cannot be made to
// match a description fails with [ErrResync].
package ddl
