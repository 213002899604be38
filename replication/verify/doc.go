// Package verify compares two databases that are far apart, with little
// crossing between them.
//
// Each side gives a [View] of its database at one position. A view is made of
// subjects, such as tables, and a subject of items, such as rows, each with a
// key and a hash. Items are dealt into buckets by key. The sums of the buckets
// are compared first, and then only the items of the buckets that differ.
package verify
