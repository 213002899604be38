package verify

import (
	"context"

	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Freezer is an engine, on either side, that can be compared.
type Freezer interface {
	// Freeze returns a view of the database exactly as it was at a position,
	// and the view stays so while writes go on. It must show what is really
	// stored, not what the engine believes is stored.
	//
	// On a primary the position is a commit in the journal, no earlier than
	// its head when the call began. On a standby it is the applied position,
	// and nothing is applied during the call, so the call should be short.
	Freeze(ctx context.Context, work *watchdog.Work) (View, error)
}

// View is a database at one position. Its methods are called one at a time,
// and report long work as they go.
type View interface {
	Position() stream.Position
	// Subjects lists what there is to compare. Everything that is replicated
	// belongs to one, the schema too.
	Subjects(ctx context.Context) ([]Subject, error)
	// Sums deals a subject's items into n buckets, and returns a sum of the
	// hashes in each. Which bucket an item is in depends only on its key and n.
	// It may return none for an Optional subject.
	Sums(ctx context.Context, subject string, n int, work *watchdog.Work) ([]uint64, error)
	// Items yields, in any order, the items in some of a subject's n buckets.
	// It stops at yield's first error, and returns it.
	Items(ctx context.Context, subject string, n int, buckets []int, yield func(Item) error, work *watchdog.Work) error
	Close() error
}

// Subject is a table, the pages of a file, or a schema.
type Subject struct {
	// Name is unique in its view, and is what operators see.
	Name string `json:"name"`
	// Items estimates how many items it has.
	Items int64 `json:"items"`
	// Counters is set if each item's Hash is a count instead, in which a standby may be ahead.
	Counters bool `json:"counters,omitempty"`
	// Optional is set if it is compared only where both sides list it and can give its sums.
	Optional bool `json:"optional,omitempty"`
}

// Item is a row, a page or a definition.
type Item struct {
	// Key is what operators see. Items may share one, as twin rows do.
	Key string `json:"key"`
	// Hash covers the key and the whole value.
	Hash uint64 `json:"hash"`
}
