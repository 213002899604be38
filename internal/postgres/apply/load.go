package apply

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/schema"
)

const (
	// COPY writes a page of rows at a time, and copies their values less often. From
	// loadRows or loadBytes on, that repays the round trips that it takes.
	loadRows, loadBytes = 64, 256 << 10
	// maxLoadBytes keeps escaping from taking a huge row past the server's limit for a line.
	maxLoadBytes = 64 << 20
	// sampleRows is the number of updates from which the server is asked how they went.
	sampleRows = 1000
)

// inserts returns the statement, if any, that adds rows to the table.
func (t *table) inserts(added [][]change.Value) []statement {
	size := textSize(added)
	if (len(added) >= loadRows || size >= loadBytes) && size < maxLoadBytes && !t.Code && len(t.Columns) > 0 {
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

// sample returns the statement, if any, that finds out whether the table is cramped. An update
// that leaves its page writes to every index, and then takes longer than a delete and a COPY.
// That would check a domain's values again, which the primary did not.
func (t *table) sample(updated int) []statement {
	if updated < sampleRows || t.Code || slices.ContainsFunc(t.Columns, func(c schema.Column) bool { return c.Type != c.Base }) {
		return nil
	}
	transaction := t.transaction
	return []statement{{
		task: "update " + t.String(), rows: anyRows, ifAny: func() { t.crampedIn.Store(transaction) },
		sql: fmt.Sprintf("SELECT WHERE 4 * pg_stat_get_xact_tuples_hot_updated(%d) < pg_stat_get_xact_tuples_updated(%[1]d)", t.OID),
	}}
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
		out = append(appendEscaped(out, value.Text), '\t')
	}
	out[len(out)-1] = '\n'
	return out
}

func appendEscaped(out, text []byte) []byte {
	const special, letters = "\\\t\n\r", `\tnr`
	// Most of a long value has nothing to escape, which a search finds out many bytes at a time.
	const searched = 256
	for piece := range slices.Chunk(text, 16*searched) {
		plain := 0
		if len(piece) < searched || slices.ContainsFunc([]byte(special), func(b byte) bool { return bytes.IndexByte(piece, b) >= 0 }) {
			for i, b := range piece {
				if b > '\r' && b != '\\' {
					continue
				}
				if n := strings.IndexByte(special, b); n >= 0 {
					out, plain = append(append(out, piece[plain:i]...), '\\', letters[n]), i+1
				}
			}
		}
		out = append(out, piece[plain:]...)
	}
	return out
}
