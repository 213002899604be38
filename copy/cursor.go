package copy

import (
	"fmt"
	"slices"
)

// Progress is how far one part has come. The zero value is its beginning.
type Progress struct {
	// Mark is the engine's note of where to go on, at most MaxMark bytes.
	Mark []byte `json:"mark,omitempty"`
	// Bytes is how much of Part.Size lies behind.
	Bytes int64 `json:"bytes,omitempty"`
	// Done is set by the last chunk of the part.
	Done bool `json:"done,omitempty"`
}

// Total returns the part's size. The estimate gives way to the real size as
// that becomes known.
func (p Progress) Total(estimate int64) int64 {
	if p.Done {
		return p.Bytes
	}
	return max(p.Bytes, estimate)
}

// Cursor is all that is needed to resume a copy. The standby's engine stores
// it, and never ahead of the data that it stands for.
type Cursor struct {
	Plan Plan `json:"plan"`
	// Parts has one entry for each of Plan.Parts.
	Parts []Progress `json:"parts"`
}

// NewCursor returns the cursor at the beginning of plan.
func NewCursor(plan Plan) Cursor {
	return Cursor{Plan: plan, Parts: make([]Progress, len(plan.Parts))}
}

// Clone returns a cursor whose progress can change without affecting c.
func (c Cursor) Clone() Cursor {
	c.Parts = slices.Clone(c.Parts)
	return c
}

// Validate checks a cursor that was read from a disk or a peer.
func (c Cursor) Validate() error {
	if len(c.Parts) != len(c.Plan.Parts) {
		return fmt.Errorf("the copy cursor covers %d parts of a plan with %d", len(c.Parts), len(c.Plan.Parts))
	}
	return c.Plan.Validate()
}

// Done reports whether every part is done.
func (c Cursor) Done() bool {
	return !slices.ContainsFunc(c.Parts, func(p Progress) bool { return !p.Done })
}

// Bytes returns how much is copied and how much there is in all.
func (c Cursor) Bytes() (done, total int64) {
	for i, p := range c.Parts {
		done += p.Bytes
		total += p.Total(c.Plan.Parts[i].Size)
	}
	return done, total
}
