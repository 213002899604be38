// Package stream defines the history of a database as engines see it: an
// ordered series of opaque transactions, each ending at a [Position].
//
// An engine writes transactions through a [Writer] on the primary and reads
// them through a [Reader] on a standby. Splitting them into batches,
// compression, checksums and transport happen out of its sight.
package stream
