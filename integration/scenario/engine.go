package scenario

import (
	"context"
	"errors"

	"github.com/replagent/replagent/integration/harness"
)

// Engine is what the scenarios need to know of a kind of database.
type Engine struct {
	// New returns an empty database, for a primary or a standby, that lasts
	// until the test ends. Tests call it in parallel.
	New func(t harness.T) Database
	// NewIn is New, with the database's rows under a directory.
	NewIn func(t harness.T, dir string) Database
	// LargeSize is the size to Fill for the tests of a long, broken copy.
	LargeSize int64
	// MaxResend is how many times the bytes of an unbroken copy such a copy may take.
	MaxResend float64
}

// ErrTorn means that a reader saw a state which the primary never had.
var ErrTorn = errors.New("a reader sees part of a transaction")

// Database is one database as its application sees it. Nothing in it shares
// code with the agent.
type Database interface {
	// Address is the value of the db setting.
	Address() string
	// Fill creates the schema, with about size bytes of rows that compress
	// no better than real data.
	Fill(size int64)
	// Write commits the nth transaction of the load, which inserts, updates
	// and deletes a few rows all over the data. Each n is used once, from 1 up.
	Write(ctx context.Context, n int) error
	// Bulk adds about size bytes that hardly compress, in one transaction.
	Bulk(size int64)
	// Written returns the highest n that a reader sees, and 0 for none. It
	// fails if there is no schema yet, and with ErrTorn if it sees part of a transaction.
	Written(ctx context.Context) (int, error)
	// Fingerprint is equal for two databases only if their schema and rows are.
	Fingerprint() string
	// Block keeps the agent from writing to a filled replica until release is called.
	Block() (release func())
}
