// Package ha decides whether a primary is alive.
//
// A primary pushes something to each standby at least once an interval
// ([Pusher]). A standby that has heard nothing for the timeout, or whose
// control link closes, has lost its primary, and is told so exactly once
// ([Liveness], run by a [Controller]). WebSocket pings do not count: they show
// that a socket works, not that the agent behind it does.
package ha
