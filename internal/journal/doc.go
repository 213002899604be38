// Package journal stores a cluster's history on one node.
//
// The history is a chain of batches. Each is compressed once, on the primary,
// and ends in a hash of itself and the batch before, which is both its
// checksum and the hash of the position after it. Standbys store the same
// bytes, so equal positions mean equal histories.
//
// Batches are kept in segment files. A transaction never spans two segments,
// so discarding an open one is a truncation, and only the last segment can
// have a torn end, or zeros that are yet to be written over. Each segment notes how far it was synced: a bad batch past
// that point is a torn write and is dropped, and one before it is damage and
// is never taken for the end.
package journal
