// Package replication keeps standbys in step with a primary over WebSocket.
//
// A [Node] plays whichever role its cluster gives it. As the primary it captures
// a [Source] into its journal and serves any number of standbys from it. As a
// standby it stores what it receives in a journal of its own, and applies it to
// a [Target]. It does not know what a database is.
//
// Each standby has two links to one port. The control link carries heartbeats,
// positions and acknowledgements, so that data can never crowd them out. The
// data link carries the copy and the journal. Every way in which either can
// stall has a guard, and every guard ends in the same reconnect, which does
// not wait for the old socket and resumes from what is durable.
package replication
