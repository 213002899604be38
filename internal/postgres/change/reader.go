package change

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/replagent/replagent/internal/postgres/codec"
)

// SharedRecord is the size up to which a record lies in the reader's buffer. A
// larger one has memory of its own, so its values may be kept without a copy.
const SharedRecord = 64 << 10

const (
	// maxRecord is the server's own limit for a message.
	maxRecord = 1 << 30
	aRecord   = "a record of the journal"
)

// Reader decodes the records of one journal transaction after another.
type Reader struct {
	in        *bufio.Reader
	relations map[uint32]described
	record    Record
	old, new  []Value
	ids       []uint32
}

type described struct {
	*Relation
	message []byte
}

// NewReader returns a Reader that has no transaction yet.
func NewReader() *Reader {
	return &Reader{in: bufio.NewReaderSize(nil, SharedRecord), relations: map[uint32]described{}}
}

// Each calls fn for every record of a journal transaction, other than those
// that describe relations. An unchanged description keeps its *Relation.
func (d *Reader) Each(body io.Reader, fn func(*Record) error) error {
	d.in.Reset(body)
	format, err := d.in.ReadByte()
	if errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	if err := codec.CheckFormat("a transaction of the journal", int(format)); err != nil {
		return err
	}
	for {
		message, err := d.message()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := d.decode(message); err != nil {
			return err
		}
		if d.record.Kind == Describe {
			continue
		}
		if err := fn(&d.record); err != nil {
			return err
		}
	}
}

func (d *Reader) message() (message []byte, err error) {
	size, err := binary.ReadUvarint(d.in)
	switch {
	case err != nil:
		return nil, err
	case size > maxRecord:
		return nil, fmt.Errorf("%s %w", aRecord, codec.ErrDamaged)
	case size <= SharedRecord:
		if message, err = d.in.Peek(int(size)); err == nil {
			_, err = d.in.Discard(int(size))
		}
	default:
		message = make([]byte, size)
		_, err = io.ReadFull(d.in, message)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return message, err
}

func (d *Reader) decode(message []byte) error {
	r := codec.NewReader(message)
	d.record = Record{Kind: Kind(r.Byte()), XID: d.record.XID}
	switch record := &d.record; record.Kind {
	case Begin:
		record.XID = uint32(r.Fixed(4))
	case Describe:
		if id := uint32(r.Fixed(4)); !bytes.Equal(d.relations[id].message, message) {
			d.relations[id] = described{readRelation(&r), slices.Clone(message)}
		}
	case Insert, Update, Delete:
		d.decodeRows(&r)
	case Truncate:
		var err error
		if d.ids, err = RelationIDs(d.ids[:0], message); err != nil {
			return err
		}
		for _, id := range d.ids {
			record.Truncated = append(record.Truncated, d.relation(&r, id))
		}
	case Sequences:
		for r.More() {
			record.Sequences = append(record.Sequences, Sequence{Name: string(r.Bytes()), Value: int64(r.Uint()), Called: r.Byte() != 0})
		}
	case Command, Refresh, Lost:
		record.Body = r.Rest()
	case Drift:
		record.Drift = string(r.Rest())
	default:
		r.Fail()
	}
	return r.Err(aRecord)
}

func (d *Reader) relation(r *codec.Reader, id uint32) *Relation {
	relation := d.relations[id].Relation
	if relation == nil {
		r.Fail()
	}
	return relation
}

func (d *Reader) decodeRows(r *codec.Reader) {
	record := &d.record
	if record.Relation = d.relation(r, uint32(r.Fixed(4))); record.Relation == nil {
		return
	}
	columns := record.Relation.Columns
	tag := r.Byte()
	if record.Kind != Insert && (tag == 'K' || tag == 'O') {
		d.old = readRow(r, d.old[:0], len(columns))
		record.Old = d.old
		if record.Kind == Delete {
			return
		}
		tag = r.Byte()
	}
	if tag != 'N' || record.Kind == Delete {
		r.Fail()
	}
	d.new = readRow(r, d.new[:0], len(columns))
	record.New = d.new
	switch {
	case record.Kind == Insert || r.Err(aRecord) != nil:
	case record.Old == nil:
		record.Old = record.New // the key has not changed
	default:
		// The old row has the TOASTed values of the identity, which the new one may omit.
		for i, value := range record.New {
			if value.Unchanged && columns[i].Identity {
				record.New[i] = record.Old[i]
			}
		}
	}
}
