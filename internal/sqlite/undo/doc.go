// Package undo keeps a way back to earlier states of a replica, at the cost of
// only the pages that have changed since.
//
// An undo file begins at one state, and holds the first pre-image of each page
// that is overwritten or truncated until the next file begins. So the replica
// as it is now, overlaid with the files from the newest back to any one of
// them, is the state at which that one began.
package undo
