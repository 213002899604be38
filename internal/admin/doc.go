// Package admin lets commands talk to a running agent: HTTP over a Unix socket
// in the data directory, which only the agent's user can open.
package admin
