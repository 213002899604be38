// Package export is the primary's half of a base copy. Package transfer says
// why the result is exact.
//
// Tables are read in slices of a few megabytes, each in a short transaction
// that imports the copy's snapshot, and are sent after it has ended. A slow or
// absent standby therefore holds no lock, and the snapshot only for a bounded time.
package export
