package copy

import (
	"errors"
	"fmt"

	"github.com/replagent/replagent/replication/stream"
)

// Limits of a plan.
const (
	MaxParts    = 1 << 17
	MaxParallel = 16
)

// Plan says what one base copy consists of. The standby stores it in its
// cursor and hands it back at each resume, so a primary need remember nothing.
type Plan struct {
	// ID tells this copy from every other. The core fills it in.
	ID string `json:"id"`
	// Start is a position before which the copy misses nothing: every change
	// that a chunk might lack comes after it in the journal.
	Start stream.Position `json:"start"`
	// Parts are the pieces that can be read and resumed on their own.
	Parts []Part `json:"parts"`
	// Parallel is how many parts may be under way at once.
	Parallel int `json:"parallel"`
	// Meta is the engine's own. It travels at each resume, so bulky things
	// such as a schema belong in a part.
	Meta []byte `json:"meta,omitempty"`
}

// Part is a table, a range of pages, or whatever else an engine copies in order.
type Part struct {
	// Name is for operators.
	Name string `json:"name"`
	// Size estimates the Progress.Bytes at which the part is done.
	Size int64 `json:"size"`
	// Stage orders parts: none is read before all parts of lower stages are
	// sent, or written before they are committed.
	Stage int `json:"stage,omitempty"`
}

// Validate checks a plan against the limits.
func (p Plan) Validate() error {
	switch {
	case p.ID == "" || p.Start.IsZero():
		return errors.New("the copy plan has no id or no start position")
	case len(p.Parts) > MaxParts:
		return fmt.Errorf("the copy plan has %d parts, over the limit of %d", len(p.Parts), MaxParts)
	case p.Parallel < 1 || p.Parallel > MaxParallel:
		return fmt.Errorf("the copy plan runs %d parts at once, outside 1 to %d", p.Parallel, MaxParallel)
	}
	return nil
}
