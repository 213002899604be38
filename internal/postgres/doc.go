// Package postgres replicates a PostgreSQL database by shipping its rows.
//
// On a primary, package capture follows a logical slot into the journal, whose
// records package change defines, and package export reads tables for a base
// copy. On a standby, package standby stores that copy, with package restore for
// the schema, and package apply writes the journal's changes. Package transfer
// is what both ends agree on about a copy, and has the argument for its exactness.
// Package ddl captures schema changes on the one and replays them on the other.
// Package schema reads the catalog, package owner keeps users' code from running
// with the agent's rights, and package server holds the connections.
//
// Package digest hashes tables for verify and for a resync. For failover, package
// majority makes commits wait, and package sequence moves sequences past their use.
package postgres
