// Package copy drives a resumable base copy through an engine.
//
// A [Plan] divides a database into parts, and a [Cursor] says how far each has
// come. [Send] reads the rest of the parts from a [Source], and a [Loader]
// writes them to a [Target]. Every chunk is a place to resume from, and a
// Loader commits all that it was given even when the link is gone, so an
// attempt of any length keeps its progress.
//
// Chunks may show the database at different moments. The target makes them
// one state by applying the journal from the plan's start to the copy's end.
package copy
