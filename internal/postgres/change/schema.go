package change

import (
	"encoding/binary"

	"github.com/replagent/replagent/internal/postgres/codec"
)

// The kinds of record that package ddl writes and reads.
const (
	// Command describes a change of the schema.
	Command Kind = 'c'
	// Refresh is a Command that only fills a materialized view. A Truncate of it and its rows may follow.
	Refresh Kind = 'm'
	// Lost says in words what change could not be described. A replica passes it by a resync.
	Lost Kind = 'l'
)

// TextRecord returns the body of a record that holds only text.
func TextRecord(kind Kind, text []byte) []byte { return append([]byte{byte(kind)}, text...) }

// DescribeRecord returns the body of a Describe for the rows of AppendInsert. No table has its id, 0.
func DescribeRecord(relation *Relation) []byte {
	out := append([]byte{byte(Describe), 0, 0, 0, 0}, relation.Schema+"\x00"+relation.Name+"\x00f"...)
	out = binary.BigEndian.AppendUint16(out, uint16(len(relation.Columns)))
	for _, c := range relation.Columns {
		out = binary.BigEndian.AppendUint32(append(out, "\x01"+c.Name+"\x00"...), c.Type)
		out = binary.BigEndian.AppendUint32(out, uint32(c.Modifier))
	}
	return out
}

// TruncateRecord returns the body of a Truncate of the relation of the last DescribeRecord.
func TruncateRecord() []byte { return []byte{byte(Truncate), 0, 0, 0, 1, 0, 0, 0, 0, 0} }

// AppendInsert appends the body of an Insert into the relation of the last DescribeRecord.
func AppendInsert(out []byte, row [][]byte) []byte {
	out = binary.BigEndian.AppendUint16(append(out, byte(Insert), 0, 0, 0, 0, 'N'), uint16(len(row)))
	for _, value := range row {
		if value == nil {
			out = append(out, 'n')
		} else {
			out = codec.AppendField(append(out, 't'), value)
		}
	}
	return out
}

// ParseInsert returns the row of an Insert with so many columns.
func ParseInsert(message []byte, columns int) ([]Value, error) {
	r := codec.NewReader(message)
	r.Take(6) // the kind, the id and N
	return readRow(&r, nil, columns), r.Err("an inserted row")
}
