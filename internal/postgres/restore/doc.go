// Package restore builds the primary's schema on a standby.
//
// Tables and what they need come before the rows, and can be made again from
// nothing. Indexes, constraints and the rest come after, as steps that each
// commit with a note of being done, so that none is lost to an interruption.
// A definition that may evaluate an expression is run as the object's owner.
package restore
