// Package agent wires settings, an engine and the replication core into one
// running node, and owns the data directory.
//
// It creates nothing until every check has passed, and never lets two agents
// share a data directory or a database.
package agent
