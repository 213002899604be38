package stream

import (
	"errors"
	"io"
	"time"
)

// MaxMark is the largest mark that a commit may carry.
const MaxMark = 1024

// The reasons why a history cannot be read from a position.
var (
	// ErrTrimmed means that the history no longer reaches back that far.
	ErrTrimmed = errors.New("the journal has moved on")
	// ErrUnknown means that the history never passed through the position.
	ErrUnknown = errors.New("the journal has a different history")
	// ErrCorrupt means that stored bytes fail their checksum.
	ErrCorrupt = errors.New("the journal is damaged")
)

// Commit describes the end of a transaction.
type Commit struct {
	// Position is the point just after the transaction.
	Position Position
	// Mark is what the engine gave to [Writer.Commit], such as its place in
	// the database's own log.
	Mark []byte
	// Time is the primary's wall clock at capture. It orders nothing.
	Time time.Time
}

// History is the part of a journal that is kept on this node. It is safe for
// concurrent use.
type History interface {
	// Head returns the newest commit. Its Mark is nil while the history holds
	// no transaction.
	Head() Commit
	// Start returns the oldest position that Open accepts just now.
	Start() Position
	// Open returns a Reader of the transactions after a position, or
	// ErrTrimmed, ErrUnknown or ErrCorrupt.
	Open(after Position) (Reader, error)
	// Keep stops the history after a position from being trimmed, and replaces
	// the previous call. An engine that needs old transactions to recover
	// calls it at start and then often enough to keep the journal bounded.
	Keep(after Position)
	// Sync makes every committed transaction durable.
	Sync() error
}

// Reader reads whole transactions in order. It never waits: a transaction is
// offered only once all of it is on this node.
type Reader interface {
	// Next moves to the next transaction, skipping what is unread of the
	// current one. It returns io.EOF when there is none for now.
	Next() (Commit, error)
	// Read reads the body of the current transaction, and returns io.EOF at
	// its end.
	io.Reader
	io.Closer
}

// Writer appends transactions to the primary's history. One goroutine at a
// time may use the methods that it adds to History.
//
// A transaction here is any run of changes that ends at a state the database
// really had, so an engine under load should put many of the database's own
// transactions into one. It may be of any size: memory stays bounded.
type Writer interface {
	History
	// Write adds to the body of the open transaction. What is uncommitted when
	// capture ends is discarded.
	io.Writer
	// Commit ends the open transaction and offers it to standbys at once. It
	// becomes durable shortly after, so a power loss may leave a standby ahead
	// of the journal and in need of a new copy. The mark must not be empty.
	Commit(mark []byte) (Position, error)
	// CommitDurably is Commit, but returns, and offers the transaction, only
	// once it is durable.
	CommitDurably(mark []byte) (Position, error)
	// Abort discards the open transaction.
	Abort() error
	// Restart discards the whole history and begins another that continues
	// none, so that every standby takes a new copy. An engine calls it when it
	// has missed changes that it cannot work out.
	Restart() (Position, error)
}
