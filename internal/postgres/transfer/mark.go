package transfer

import (
	"errors"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/mvcc"
	"github.com/replagent/replagent/replication/stream"
)

const aMark = "a mark of the copy's cursor"

// RangeMark is how far a range has come. Its format is that of the plan.
type RangeMark struct {
	// First and Last are the oldest and newest snapshots that its rows were read under.
	First, Last mvcc.Snapshot
	// File is the table's file, to which a ctid is relative.
	File uint32
	// After is the key or ctid of the last row, and nil before the first.
	After [][]byte
	// Sieved is set if only the rows of stale buckets are sent. First is then the snapshot of the comparison.
	Sieved bool
}

// Encode returns the mark as a chunk carries it.
func (m RangeMark) Encode() []byte {
	return codec.AppendList(codec.AppendUint(m.Last.Append(m.First.Append(flag(m.Sieved))), uint64(m.File)), m.After)
}

// ReadRangeMark is the inverse of Encode. No mark gives the zero value.
func ReadRangeMark(data []byte) (RangeMark, error) {
	if len(data) == 0 {
		return RangeMark{}, nil
	}
	r := codec.NewReader(data)
	m := RangeMark{Sieved: r.Byte() != 0, First: mvcc.Read(&r), Last: mvcc.Read(&r), File: uint32(r.Uint()), After: r.List()}
	return m, r.Err(aMark)
}

// MendMark is how far the mend has come in a pass, which sends again the rows
// of the transactions that Until sees and Since does not.
type MendMark struct {
	// Since is zero in the first pass, where each table has its own.
	Since, Until mvcc.Snapshot
	// Blurred is set once a row was read under a later snapshot than Until.
	Blurred bool
	// The pass is done with Records of the journal transaction after Position.
	Position stream.Position
	Records  uint64
}

// Encode returns the mark as a chunk carries it.
func (m MendMark) Encode() []byte {
	return codec.AppendUint(change.AppendPosition(m.Until.Append(m.Since.Append(flag(m.Blurred))), m.Position), m.Records)
}

func flag(set bool) []byte {
	if set {
		return []byte{1}
	}
	return []byte{0}
}

// ReadMendMark is the inverse of Encode. No mark gives the zero value.
func ReadMendMark(data []byte) (MendMark, error) {
	if len(data) == 0 {
		return MendMark{}, nil
	}
	r := codec.NewReader(data)
	m := MendMark{
		Blurred: r.Byte() != 0, Since: mvcc.Read(&r), Until: mvcc.Read(&r), Position: change.ReadPosition(&r), Records: r.Uint(),
	}
	return m, r.Err(aMark)
}

// View is what the ranges of one table were read under.
type View struct {
	Oldest mvcc.Snapshot
	// Mixed is set if there was more than one snapshot, so that it needs mending.
	Mixed bool
}

// Views returns the View of each table, given a cursor whose ranges are done.
func (m *Meta) Views(cursor copy.Cursor) ([]View, error) {
	views := make([]View, m.Tables)
	for i, r := range m.Ranges {
		progress := cursor.Parts[i+1]
		mark, err := ReadRangeMark(progress.Mark)
		if err != nil {
			return nil, err
		}
		if !progress.Done || mark.First.IsZero() {
			return nil, errors.New("the copy's cursor has a table that is not done")
		}
		view := &views[r.Table]
		if view.Oldest.IsZero() {
			view.Oldest = mark.First
		}
		view.Mixed = view.Mixed || !mark.First.Equal(view.Oldest) || !mark.Last.Equal(view.Oldest)
		if mark.First.Before(view.Oldest) {
			view.Oldest = mark.First
		}
	}
	return views, nil
}

// Snapshots returns the snapshot at which each table stands when the copy is done.
func (m *Meta) Snapshots(cursor copy.Cursor) ([]mvcc.Snapshot, error) {
	views, err := m.Views(cursor)
	if err != nil {
		return nil, err
	}
	mend, err := ReadMendMark(cursor.Parts[m.MendPart()].Mark)
	if err != nil {
		return nil, err
	}
	snapshots := make([]mvcc.Snapshot, len(views))
	for i, view := range views {
		if snapshots[i] = view.Oldest; !view.Mixed {
			continue
		}
		if snapshots[i] = mend.Until; mend.Until.IsZero() || mend.Blurred {
			return nil, errors.New("the copy's cursor has a table that was never mended")
		}
	}
	return snapshots, nil
}
