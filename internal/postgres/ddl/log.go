package ddl

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/codec"
)

const anEntry = "an entry of replagent.log"

// The columns of the log.
const (
	formatColumn = 1 + iota
	kindColumn
	bodyColumn
	logColumns
)

// Translate turns pgoutput's insert into the log into records of the journal,
// each of which is valid only during the call of write. It reports whether the schema has changed.
func Translate(insert []byte, write func(record []byte) error) (altered bool, err error) {
	row, err := change.ParseInsert(insert, logColumns)
	if err != nil {
		return false, err
	}
	format, _ := strconv.Atoi(string(row[formatColumn].Text)) // 0 counts as damaged
	if err := codec.CheckFormat(anEntry, format); err != nil {
		return false, err
	}
	switch body := row[bodyColumn].Text; string(row[kindColumn].Text) {
	case "command":
		return true, write(change.TextRecord(change.Command, body))
	case "refresh":
		return false, write(change.TextRecord(change.Refresh, body))
	case "lost":
		return true, write(change.TextRecord(change.Lost, body))
	case "rows":
		return false, translateRows(body, write)
	case "empty":
		if err := translateRows(body, write); err != nil {
			return false, err
		}
		return false, write(change.TruncateRecord())
	}
	return false, nil
}

// translateRows reads a table's name, its columns, a newline, and rows, all as the server prints records.
func translateRows(body []byte, write func([]byte) error) error {
	s := scanner{rest: body}
	name := s.record(2)
	relation := change.Relation{Schema: string(name[0]), Name: string(name[1]), Full: true}
	for len(s.rest) > 0 && s.rest[0] == '(' {
		fields := s.record(3)
		kind, _ := strconv.ParseUint(string(fields[1]), 10, 32) // a standby refuses a type that is not its column's
		modifier, _ := strconv.ParseInt(string(fields[2]), 10, 32)
		relation.Columns = append(relation.Columns, change.Column{Name: string(fields[0]), Identity: true, Type: uint32(kind), Modifier: int32(modifier)})
	}
	s.expect('\n')
	if err := s.err(); err != nil {
		return err
	}
	record := change.DescribeRecord(&relation)
	for {
		if err := write(record); err != nil || len(s.rest) == 0 {
			return err
		}
		record = change.AppendInsert(record[:0], s.record(len(relation.Columns)))
		if err := s.err(); err != nil {
			return err
		}
	}
}

// scanner reads the text of records. After a failure it returns NULLs.
type scanner struct {
	rest   []byte
	fields [][]byte
	failed bool
}

func (s *scanner) err() error {
	if !s.failed {
		return nil
	}
	return fmt.Errorf("%s %w", anEntry, codec.ErrDamaged)
}

func (s *scanner) expect(b byte) {
	if len(s.rest) == 0 || s.rest[0] != b {
		s.rest, s.failed = nil, true
		return
	}
	s.rest = s.rest[1:]
}

// record returns the next record's fields, which are valid until the next call. NULL is nil.
func (s *scanner) record(fields int) [][]byte {
	s.fields = s.fields[:0]
	s.expect('(')
	for i := range fields {
		if i > 0 {
			s.expect(',')
		}
		s.fields = append(s.fields, s.field())
	}
	s.expect(')')
	return s.fields
}

func (s *scanner) field() (value []byte) {
	if len(s.rest) == 0 || s.rest[0] != '"' {
		if end := bytes.IndexAny(s.rest, ",)"); end > 0 {
			value, s.rest = s.rest[:end], s.rest[end:]
		}
		return value
	}
	// Within quotes, a quote or a backslash is doubled.
	value, s.rest = []byte{}, s.rest[1:]
	for {
		at := bytes.IndexAny(s.rest, `"\`)
		if at < 0 || at+1 == len(s.rest) || s.rest[at+1] != s.rest[at] {
			value, s.rest = append(value, s.rest[:max(at, 0)]...), s.rest[max(at, 0):]
			s.expect('"')
			return value
		}
		value, s.rest = append(value, s.rest[:at+1]...), s.rest[at+2:]
	}
}
