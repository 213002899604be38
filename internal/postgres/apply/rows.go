package apply

import (
	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/codec"
)

// rows are the parameters of one statement: an array of flags, then one for
// each column, then one for each column of the key that the row had.
//
// A row's flags are NULL, or a letter for the row and one for each column.
type rows struct {
	arrays  []codec.TextArray
	columns int
	// kept is set if some row has an unchanged value.
	kept  bool
	flags []byte
}

const (
	flagMoved     = 'm'
	flagUnchanged = 'u'
	flagNone      = '-'
)

func newRows(columns, keys int) *rows {
	return &rows{arrays: make([]codec.TextArray, 1+columns+keys), columns: columns}
}

func (r *rows) count() int { return r.arrays[0].Len() }

func (r *rows) add(row []change.Value, was string, moved bool) {
	flagged := moved
	if r.flags = append(r.flags[:0], flagNone); moved {
		r.flags[0] = flagMoved
	}
	for i, value := range row {
		r.arrays[1+i].Add(value.Text)
		if r.flags = append(r.flags, flagNone); value.Unchanged {
			r.flags[1+i], r.kept, flagged = flagUnchanged, true, true
		}
	}
	if flagged {
		r.arrays[0].Add(r.flags)
	} else {
		r.arrays[0].Add(nil)
	}
	for i, key := 1+r.columns, codec.NewReader([]byte(was)); key.More(); i++ {
		r.arrays[i].Add(key.Bytes())
	}
}
