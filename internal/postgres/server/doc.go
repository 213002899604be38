// Package server holds the agent's connections to its own PostgreSQL server.
//
// Every session runs under the same pinned settings, so a value prints on the
// primary as the standby will parse it, and no timeout of the user's ends a
// copy. One session holds the lock that allows a single agent per database.
package server
