package copy

import (
	"context"
	"errors"
	"fmt"

	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Sizes that an engine works within.
const (
	// ChunkSize is the amount of data to aim for in a chunk. It fits one
	// frame, and is all that a broken link can cost a part.
	ChunkSize = 64 << 10
	// MaxChunk is the limit for a chunk that one huge value makes larger. A
	// chunk is held whole in memory.
	MaxChunk = 1<<30 + 1<<20
	// MaxMark is the limit for Progress.Mark.
	MaxMark = 1 << 20
	// MaxBasis is the limit for a basis.
	MaxBasis = 4 << 20
)

// ErrStalePlan is a Source's answer to a plan that the database has left
// behind, or a Target's when what it copied turns out to be wrong. Wrap it with
// the reason. The copy goes on under a new plan.
var ErrStalePlan = errors.New("the copy needs a new plan")

// Chunk is a piece of one part, after which the part can be resumed.
type Chunk struct {
	Part int
	// Data is the engine's own, and may be empty.
	Data []byte
	// Reached is the part's progress once Data is written.
	Reached Progress
}

// Request asks a Source for the rest of one part.
type Request struct {
	// Cursor is where the copy stands, counting every chunk of a lower stage
	// as written. It is shared and must not be changed.
	Cursor Cursor
	Part   int
	// Basis is what the standby's Target.Basis returned.
	Basis []byte
}

// Source is the primary's half of a copy. Its methods are called
// concurrently, for any number of standbys, and while capture runs or has
// yet to start. Their contexts end with the link, so whatever should outlive
// a link, such as a snapshot, is kept by Plan.ID and for a bounded time.
//
// A plan may be an earlier primary's, and its chunks may show commits that a
// failover lost. Unless the Target proves its result, answer it with ErrStalePlan.
type Source interface {
	// Plan prepares a new copy under the given id.
	Plan(ctx context.Context, id string, work *watchdog.Work) (Plan, error)
	// Read sends the rest of a part in order, ending with a chunk whose
	// progress is Done. Send blocks while the link is busy, and does not keep
	// data. The plan may come from an earlier run of the agent.
	Read(ctx context.Context, req Request, send func(data []byte, reached Progress) error, work *watchdog.Work) error
	// End is called once every part is sent, and again at each resume after
	// that. It returns a committed position that has every change that any
	// chunk shows.
	End(ctx context.Context, cursor Cursor, work *watchdog.Work) (stream.Position, error)
}

// Reason says why a standby takes a copy, and so what its present data is worth.
type Reason string

// The reasons for a copy.
const (
	// ReasonEmpty: the standby has no complete database.
	ReasonEmpty Reason = "empty"
	// ReasonBehind: the primary's journal no longer reaches the standby's
	// position. Nothing then proves that the primary has all that the standby
	// does, as it may have been restored, so what is replaced is kept for a time.
	ReasonBehind Reason = "behind"
	// ReasonDiverged: the standby holds changes that the primary does not.
	ReasonDiverged Reason = "diverged"
	// ReasonRepair: a comparison found a difference, or the standby could not
	// apply, so nothing that the engine believes about its data can be trusted.
	ReasonRepair Reason = "repair"
	// ReasonOverwrite: the data is not this cluster's, and the user allowed replacing it.
	ReasonOverwrite Reason = "overwrite"
)

// UnmarshalText refuses any other reason. One comes from a peer, and an engine
// may name a file after it.
func (r *Reason) UnmarshalText(text []byte) error {
	switch *r = Reason(text); *r {
	case "", ReasonEmpty, ReasonBehind, ReasonDiverged, ReasonRepair, ReasonOverwrite:
		return nil
	}
	*r = ""
	return fmt.Errorf("%.40q is not a reason for a copy", text)
}

// Target is the standby's half of a copy. Only OpenPart and its writers are
// used concurrently.
type Target interface {
	// Begin durably records that the copy is incomplete, with the cursor at
	// the beginning of plan, in place of any earlier copy. Data that the
	// primary may not have is set aside before it is lost.
	Begin(ctx context.Context, plan Plan, why Reason, work *watchdog.Work) error
	// Basis describes data that the target already has beyond its cursor, so
	// that the source can leave it out. It may be nil.
	Basis(ctx context.Context, work *watchdog.Work) ([]byte, error)
	// OpenPart prepares to write a part from its committed progress on. The
	// context lasts until the writer is closed, and outlives the link.
	OpenPart(ctx context.Context, part int, work *watchdog.Work) (PartWriter, error)
	// Finish is called when every part is committed and history holds all from
	// the plan's start to end. It turns the copy into a replica at a position
	// no earlier than end, and returns that position. After an interruption
	// it is called again, perhaps with a later end.
	Finish(ctx context.Context, history stream.History, end stream.Position, work *watchdog.Work) (stream.Position, error)
}

// PartWriter stores the chunks of one part.
type PartWriter interface {
	// Write stores a chunk. It does not keep chunk.Data.
	Write(chunk Chunk) error
	// Commit makes the chunks written so far durable, and then, or at the same
	// instant, the progress that the last of them reached.
	Commit(reached Progress) error
	// Close abandons what is not committed.
	Close() error
}

// Ways in which a source can break its contract.
var (
	errAfterLast = errors.New("a chunk came after the last one of its part")
	errNoLast    = errors.New("the part ended without a last chunk")
)
