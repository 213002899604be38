package replication

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Engine is one database and the code that replicates it. At most one of its
// sides is open at a time, and outlives the context that opened it. If it is also a Switcher, its node can change role.
type Engine interface {
	OpenSource(ctx context.Context, cluster stream.ClusterID) (Source, error)
	OpenTarget(ctx context.Context) (Target, error)
}

// Source is an engine on a primary. If it and the Target are also
// verify.Freezers, replicas can be compared and repaired.
type Source interface {
	io.Closer
	copy.Source
	// Capture appends the database's commits to the journal until ctx ends,
	// going on from journal.Head. It calls started once it is following the
	// database. After an error it is called again, with backoff.
	Capture(ctx context.Context, journal stream.Writer, started func(), work *watchdog.Work) error
	// Flush returns once the journal holds everything that the database had
	// committed when the call began. It is called concurrently with all else.
	Flush(ctx context.Context) error
}

// Target is an engine on a standby. Recover, Apply and the steps of a copy are
// called one at a time. After any error the next call is Recover, with backoff.
type Target interface {
	io.Closer
	copy.Target
	// Recover finds out what the database holds, and changes no data. The
	// history may be empty, or end before the database's position.
	Recover(ctx context.Context, history stream.History, work *watchdog.Work) (Holding, error)
	// Apply applies transactions until Next returns io.EOF. It may merge them,
	// but shows readers only whole ones, and calls applied each time readers
	// can see a new position. It is also called about once a second with
	// nothing to read, so that it can notice a database that was changed
	// behind its back: it then returns an error, and Recover says Diverged.
	Apply(ctx context.Context, transactions stream.Reader, applied func(stream.Position), work *watchdog.Work) error
	// SetAside lists what the engine keeps of data that it replaced. It is
	// called concurrently with all else, and must not block.
	SetAside() []SetAside
}

// Contents is the kind of data in a standby's database.
type Contents string

// The kinds of contents.
const (
	// Empty is a database that is absent or has nothing to lose.
	Empty Contents = "empty"
	// Foreign is data that the agent did not put there.
	Foreign Contents = "foreign"
	// Partial is a copy under way.
	Partial Contents = "partial"
	// Replica is the primary's state at a position.
	Replica Contents = "replica"
	// Diverged is a former replica that matches no known position.
	Diverged Contents = "diverged"
)

// Holding is what a standby's database holds.
type Holding struct {
	Contents Contents
	// Position is that of a Replica. For Diverged, only its cluster counts.
	Position stream.Position
	// Cursor is that of a Partial copy.
	Cursor copy.Cursor
	// Detail describes Foreign or Diverged contents to an operator.
	Detail string
}

// SetAside is data that the agent saved before replacing it.
type SetAside struct {
	Path   string    `json:"path"`
	Reason string    `json:"reason"`
	Time   time.Time `json:"time"`
	// Expires is when the agent deletes it, and zero if it never does.
	Expires time.Time `json:"expires,omitzero"`
}

// ErrFatal ends the agent, where it would otherwise try again, if an engine's
// error wraps it. It is for what only a change of settings can mend.
var ErrFatal = errors.New("cannot go on")
