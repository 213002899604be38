package sqlite

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/replication/stream"
)

const (
	layoutVersion = 1
	// A database is copied in up to maxParts ranges of at least minPartBytes.
	maxParts     = 4
	minPartBytes = 16 << 20
)

// layout is the engine's part of a plan.
type layout struct {
	Version int `json:"version"`
	// Start is the database at the plan's start. Pages past its end come
	// through the journal.
	Start page.State `json:"start"`
	// Mode has the permission bits of the primary's file.
	Mode fs.FileMode `json:"mode"`
	// PartPages is the length of each part but the last.
	PartPages page.Number `json:"part_pages"`
}

func newPlan(id string, start stream.Position, state page.State, mode fs.FileMode) (copy.Plan, error) {
	l := layout{
		Version: layoutVersion, Start: state, Mode: mode.Perm(),
		PartPages: max(state.Size.Count(minPartBytes), state.Pages/maxParts+1),
	}
	meta, err := json.Marshal(l)
	plan := copy.Plan{ID: id, Start: start, Parallel: l.parts(), Meta: meta}
	for i := range l.parts() {
		first, last := l.bounds(i)
		plan.Parts = append(plan.Parts, copy.Part{Name: fmt.Sprintf("pages %d to %d", first, last), Size: state.Size.Bytes(last - first + 1)})
	}
	return plan, err
}

func parseLayout(plan copy.Plan) (layout, error) {
	var l layout
	err := json.Unmarshal(plan.Meta, &l)
	if l.Version > layoutVersion {
		return l, fmt.Errorf("the copy plan has format %d and this replagent reads format %d: upgrade it", l.Version, layoutVersion)
	}
	if err != nil || !l.Start.Size.Valid() || l.Start.Pages == 0 || l.PartPages == 0 || l.parts() != len(plan.Parts) {
		return l, errors.New("the copy plan does not describe a SQLite database")
	}
	return l, nil
}

func (l layout) parts() int { return int((l.Start.Pages-1)/l.PartPages) + 1 }

// bounds returns the first and last page of a part.
func (l layout) bounds(part int) (first, last page.Number) {
	before := page.Number(part) * l.PartPages
	return before + 1, before + min(l.PartPages, l.Start.Pages-before)
}

// progress is that of a part whose pages before next are copied.
func (l layout) progress(part int, next page.Number) copy.Progress {
	first, last := l.bounds(part)
	return copy.Progress{
		Mark: binary.BigEndian.AppendUint32(nil, uint32(next)), Bytes: l.Start.Size.Bytes(next - first), Done: next > last,
	}
}

// next returns the page at which a part goes on.
func (l layout) next(part int, progress copy.Progress) (page.Number, error) {
	first, last := l.bounds(part)
	if len(progress.Mark) == 0 {
		return first, nil
	}
	if len(progress.Mark) == page.NumberSize {
		if next := page.Number(binary.BigEndian.Uint32(progress.Mark)); next >= first && next-1 <= last {
			return next, nil
		}
	}
	return 0, fmt.Errorf("the copy cursor is outside pages %d to %d", first, last)
}
