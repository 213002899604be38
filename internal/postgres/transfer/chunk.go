package transfer

import (
	"fmt"

	"github.com/replagent/replagent/internal/postgres/codec"
)

// Op is what a chunk of a range or of the mend does to a table. A chunk with
// no data only moves the cursor.
type Op byte

// The operations.
const (
	// Rows adds rows, given as the tuples of a binary COPY. A column that is not
	// Binary holds its text.
	Rows Op = 'r'
	// Clear removes all rows.
	Clear Op = 'c'
	// Forget removes the rows with certain keys, given as a list of one text array for each key column.
	Forget Op = 'f'
)

// Header appends the beginning of a chunk.
func Header(out []byte, op Op, table int) []byte {
	return codec.AppendUint(append(out, byte(op)), uint64(table))
}

// Parse splits a chunk, and checks that it is for one of so many tables.
func Parse(data []byte, tables int) (op Op, table int, body []byte, err error) {
	r := codec.NewReader(data)
	op, index, body := Op(r.Byte()), r.Uint(), r.Rest()
	if r.Err("") != nil || index >= uint64(tables) || (op != Rows && op != Clear && op != Forget) {
		return 0, 0, nil, fmt.Errorf("a chunk %w", codec.ErrDamaged)
	}
	return op, int(index), body, nil
}
