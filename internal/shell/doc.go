// Package shell runs a user's command so that none of its processes outlives
// it, or the agent, however the agent ends.
package shell
