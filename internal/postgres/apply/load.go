package apply

import (
	"github.com/replagent/replagent/internal/postgres/change"
)

const (
	// loadRows is the number of rows from which COPY, which writes a page of them at
	// a time, repays the round trips that it takes.
	loadRows = 64
	// loadBytes keeps escaping from taking a huge row past the server's limit for a line.
	loadBytes = 64 << 20
)

// inserts returns the statement, if any, that adds rows to the table.
func (t *table) inserts(added [][]change.Value) []statement {
	if size := textSize(added); len(added) >= loadRows && size < loadBytes && !t.Code && len(t.Columns) > 0 {
		lines := make([]byte, 0, size+size/16)
		for _, row := range added {
			lines = appendLine(lines, row)
		}
		return []statement{{task: "insert into " + t.String(), sql: "COPY " + t.Target() + " FROM STDIN", lines: lines, rows: int64(len(added))}}
	}
	r := newRows(len(t.Columns), 0)
	for _, row := range added {
		r.add(row, "", false)
	}
	return t.statement(insert, r)
}

func textSize(rows [][]change.Value) (size int) {
	for _, row := range rows {
		for _, value := range row {
			size += len(value.Text) + 1
		}
	}
	return size
}

// appendLine appends a row in the text format of COPY. In every encoding that a
// server can have, an ASCII byte is never part of another character.
func appendLine(out []byte, row []change.Value) []byte {
	for _, value := range row {
		if value.Text == nil {
			out = append(out, `\N`...)
		}
		plain := 0
		for i, b := range value.Text {
			if b > '\r' && b != '\\' {
				continue
			}
			if letter := escape(b); letter != 0 {
				out, plain = append(append(out, value.Text[plain:i]...), '\\', letter), i+1
			}
		}
		out = append(append(out, value.Text[plain:]...), '\t')
	}
	out[len(out)-1] = '\n'
	return out
}

func escape(b byte) byte {
	switch b {
	case '\\':
		return '\\'
	case '\t':
		return 't'
	case '\n':
		return 'n'
	case '\r':
		return 'r'
	}
	return 0
}
