// Package sequence moves a replica's sequences to where a primary can go on from.
//
// No stream carries sequences, so a replica's are a second or so old. Values
// used since then are either in a column, where the largest can be found, or
// were handed out and never stored, which only a margin can allow for.
package sequence
