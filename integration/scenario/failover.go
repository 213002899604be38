package scenario

import (
	"context"

	"github.com/replagent/replagent/integration/harness"
)

// Failover is what the scenarios of failover need to know of a kind of database.
type Failover struct {
	// New returns an empty database on a host of its own, that lasts until the
	// test ends. Tests call it in parallel.
	New func(t harness.T) Ledger
	// ReadAside returns the entries in a file that status lists as set aside.
	// It is nil for an engine that commits by majority, and so must keep every
	// acknowledged entry on the new primary.
	ReadAside func(t harness.T, path string) Entries
}

func (f Failover) commitsByMajority() bool { return f.ReadAside == nil }

// Entries maps the note of each entry to the key that the database gave it.
type Entries map[string]int64

// Ledger is a database whose application only adds entries, so that it shows
// which commits have survived. Nothing in it shares code with the agent.
type Ledger interface {
	// Address is the value of the db setting.
	Address() string
	// Create creates the schema, with no entries.
	Create()
	// Add commits an entry and returns its generated key. After an error, the
	// entry may or may not be there.
	Add(ctx context.Context, note string) (key int64, err error)
	// Entries returns all that a reader sees.
	Entries() Entries
	// Fingerprint is equal for two databases only if their schema and rows are.
	Fingerprint() string
	// Stop takes the database away from its agent until start is called.
	Stop() (start func())
	// Reboot does to the database what a reset of its host would.
	Reboot()
	// Serve returns the host and port that clients of this database connect to.
	Serve() string
	// ServedAt reports whether a client of a host and port reaches this database.
	ServedAt(ctx context.Context, address string) bool
}
