// Package majority makes a primary's commits wait until a majority of the
// voters hold them.
//
// The server waits for a synchronous standby, and the agent's walsender is named
// as that standby. The agent then confirms a place in the WAL only once the
// journal up to there is with a majority. So it is the server that holds commits
// back, and an agent that is frozen, dead or cut off acknowledges nothing.
//
// Clearing the setting, like cancelling a waiting session, reports success to
// the client. Only terminating the session does not, so that always comes first.
package majority
