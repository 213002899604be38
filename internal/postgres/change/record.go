package change

import (
	"encoding/binary"

	"github.com/replagent/replagent/internal/postgres/codec"
)

// Kind tells what a record is.
type Kind byte

// The kinds of record.
const (
	// Begin starts a transaction of the database, and holds its 32-bit id.
	Begin    Kind = 'B'
	Describe Kind = 'R'
	Insert   Kind = 'I'
	Update   Kind = 'U'
	Delete   Kind = 'D'
	Truncate Kind = 'T'
	// Sequences holds the values of the sequences that have moved.
	Sequences Kind = 'q'
	// Drift says in words how the schema has changed. No replica can pass it.
	Drift Kind = 's'
)

// Relation is a table as the stream describes it.
type Relation struct {
	Schema, Name string
	// Full is set when an old row comes with all of its columns.
	Full    bool
	Columns []Column
}

func (r *Relation) String() string { return r.Schema + "." + r.Name }

// Column is one column of a Relation.
type Column struct {
	Name string
	// Identity is set for the columns that an old row comes with.
	Identity bool
	Type     uint32
	Modifier int32
}

// Value is one column of a row.
type Value struct {
	// Text is nil for NULL.
	Text []byte
	// Unchanged stands for a TOASTed value that an update did not touch.
	Unchanged bool
}

// Sequence is the state of one sequence.
type Sequence struct {
	// Name is quoted and qualified.
	Name   string
	Value  int64
	Called bool
}

// Record is one entry of the journal. It is valid until the next is read.
type Record struct {
	Kind Kind
	// XID is the transaction that a row change or a Truncate belongs to.
	XID uint32
	// Relation is that of a row change.
	Relation *Relation
	// Old identifies the row of an Update or Delete. New is that of an Insert or Update.
	Old, New []Value
	// Truncated lists the tables of a Truncate.
	Truncated []*Relation
	Sequences []Sequence
	Drift     string
	// Body is that of a Command, a Refresh or a Lost.
	Body []byte
}

// BeginRecord returns the body of a Begin.
func BeginRecord(xid uint32) []byte { return binary.BigEndian.AppendUint32([]byte{byte(Begin)}, xid) }

// DriftRecord returns the body of a Drift.
func DriftRecord(what string) []byte { return TextRecord(Drift, []byte(what)) }

// SequencesRecord returns the body of a Sequences.
func SequencesRecord(sequences []Sequence) []byte {
	out := []byte{byte(Sequences)}
	for _, s := range sequences {
		out = codec.AppendUint(codec.AppendBytes(out, s.Name), uint64(s.Value))
		if s.Called {
			out = append(out, 1)
		} else {
			out = append(out, 0)
		}
	}
	return out
}

// RelationIDs appends the ids of the relations that a message of pgoutput names.
func RelationIDs(ids []uint32, message []byte) ([]uint32, error) {
	r := codec.NewReader(message)
	count := uint64(1)
	if Kind(r.Byte()) == Truncate {
		count = r.Fixed(4)
		r.Byte() // CASCADE and RESTART IDENTITY, whose effects arrive by themselves
	}
	for list := codec.NewReader(r.Take(4 * count)); list.More(); {
		ids = append(ids, uint32(list.Fixed(4)))
	}
	return ids, r.Err("a change")
}

// ParseRelation decodes a Describe.
func ParseRelation(message []byte) (*Relation, error) {
	r := codec.NewReader(message)
	r.Take(5) // the kind and the id
	return readRelation(&r), r.Err("the description of a relation")
}

func readRelation(r *codec.Reader) *Relation {
	relation := &Relation{Schema: r.CString(), Name: r.CString(), Full: r.Byte() == 'f'}
	for range r.Fixed(2) {
		if !r.More() {
			r.Fail()
			break
		}
		relation.Columns = append(relation.Columns, Column{
			Identity: r.Byte()&1 != 0, Name: r.CString(), Type: uint32(r.Fixed(4)), Modifier: int32(r.Fixed(4)),
		})
	}
	return relation
}

func readRow(r *codec.Reader, row []Value, columns int) []Value {
	if r.Fixed(2) != uint64(columns) {
		r.Fail()
		return nil
	}
	for range columns {
		switch r.Byte() {
		case 't':
			row = append(row, Value{Text: r.Take(r.Fixed(4))})
		case 'n':
			row = append(row, Value{})
		case 'u':
			row = append(row, Value{Unchanged: true})
		default:
			r.Fail()
		}
	}
	return row
}
