// Package ha decides whether a primary is alive, and who is next.
//
// A primary pushes something to each standby at least once an interval
// ([Pusher]). A standby that has heard nothing for the timeout, or whose
// control link closes, has lost its primary, and is told so exactly once
// ([Liveness], run by a [Controller]). WebSocket pings do not count: they show
// that a socket works, not that the agent behind it does.
//
// That loss is the only thing that starts a failover. Each node runs a
// [Machine], and once failover is armed the voters keep a [Record] in Raft.
// Two primaries never take writes at once, and no acknowledged commit is lost,
// because any two majorities share a voter:
//
//   - A standby that answers a push promises not to vote against that primary
//     for a timeout. The primary takes writes only while a majority's promises last.
//   - A voter whose promise is over and whose primary is lost stops
//     acknowledging, and then records a suspicion with its durable position.
//   - A majority of suspicions begins a new epoch. Its primary first fetches
//     the journal of the most advanced among them.
package ha
