package replication

import (
	"context"

	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Switcher is an Engine whose database can change role. Every method may be
// repeated, also after a crash in the middle of it, and after an error is called
// again. Fence, Unfence, RequireMajority and Ping are called while a side is
// open and at work, and while none is.
type Switcher interface {
	// Fence returns once the application can have no more commits acknowledged,
	// and holds until Unfence, whatever is opened and closed meanwhile. Capture,
	// Flush and a Target must work through it. The caller's lease is running
	// out, so it does not wait for the application where it can end it. On a
	// database that is absent or being copied, it holds from when that is whole.
	Fence(ctx context.Context, work *watchdog.Work) error
	// Unfence lets the application write. It is called at each start of a
	// primary, and does nothing to a database that was never fenced.
	Unfence(ctx context.Context) error
	// RequireMajority makes each commit wait until quorum holds it, or with nil
	// undoes that, and reports whether commits now wait. It is called before a
	// Source is opened, and again when failover is armed or disarmed. It returns
	// once no commit can be acknowledged under the old rule. An engine that
	// cannot delay a commit does nothing.
	RequireMajority(ctx context.Context, quorum Quorum) (waiting bool, err error)
	// Ping fails if the database could not take a write for a reason other than
	// the fence.
	Ping(ctx context.Context) error
	// Promote is called with no side open, on a replica that is at the head of
	// history. It makes the database such that the next Source continues that
	// history without a gap, and such that no generated key is used twice. The
	// database is fenced, and stays so.
	Promote(ctx context.Context, cluster stream.ClusterID, history stream.History, work *watchdog.Work) error
	// Demote is called with no side open, on a former primary that is fenced. No
	// commit that still waits for a majority may be acknowledged. Afterwards a
	// Target's Recover says Replica if the database provably holds just what
	// history does, and otherwise Diverged.
	Demote(ctx context.Context, history stream.History, work *watchdog.Work) error
}

// Successor is a Switcher that makes use of a handover being planned.
type Successor interface {
	Switcher
	// CanLead fails if this replica could not be promoted without delay. It is
	// asked before the primary stops taking writes.
	CanLead(ctx context.Context) error
	// Succeed is called in place of Promote after a handover, when history has
	// all that the old primary's database had, down to its generated keys.
	Succeed(ctx context.Context, cluster stream.ClusterID, history stream.History, work *watchdog.Work) error
}

// Quorum tells an engine what a majority of the voters hold durably.
type Quorum interface {
	// Held returns the offset up to which they hold this primary's journal. It
	// is zero while they hold nothing of it.
	Held() stream.Offset
	// Moved returns a channel that is closed when Held may have changed. Take it
	// before calling Held.
	Moved() <-chan struct{}
}
