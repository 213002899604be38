package ddl

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/codec"
)

// translated returns the rows that an entry of the log puts in the journal.
func translated(t *testing.T, format, body string) (rows [][]string, err error) {
	journal := []byte{codec.Format}
	entry := change.AppendInsert(nil, [][]byte{[]byte("id"), []byte(format), []byte("rows"), []byte(body)})
	if _, err := Translate(entry, func(record []byte) error { journal = codec.AppendBytes(journal, record); return nil }); err != nil {
		return nil, err
	}
	require.NoError(t, change.NewReader().Each(bytes.NewReader(journal), func(record *change.Record) error {
		row := []string{record.Relation.String()}
		for _, value := range record.New {
			if value.Text == nil {
				value.Text = []byte("NULL")
			}
			row = append(row, string(value.Text))
		}
		rows = append(rows, row)
		return nil
	}))
	return rows, nil
}

const header = "(\"a b\",t)(x,25,-1)(y,25,-1)\n"

func TestRowsOfTheLogBecomeInserts(t *testing.T) {
	rows, err := translated(t, "1", header+`(1,)(,"")("""q\\","(,)`+"\n\xe9"+`")`)

	require.NoError(t, err)
	require.Equal(t, [][]string{{"a b.t", "1", "NULL"}, {"a b.t", "NULL", ""}, {"a b.t", `"q\`, "(,)\n\xe9"}}, rows)
}

func TestDamagedOrNewerEntriesAreRefused(t *testing.T) {
	for _, body := range []string{"", "(s,t)", header + "(1)", header + "(1,2,3)", header + `(1,"2`, header + `(1,"\2")`} {
		_, err := translated(t, "1", body)
		require.ErrorIs(t, err, codec.ErrDamaged, body)
	}
	_, err := translated(t, "3", header)
	require.ErrorContains(t, err, "has format 3")
}

func TestNamesKeepBytesThatAreNotUTF8(t *testing.T) {
	command, err := Parse([]byte("{\"cleared\": [[\"caf\xe9\", \"é\\u0001\\\"\"]]}"))

	require.NoError(t, err)
	require.Equal(t, "caf\xe9", command.Emptied()[0].Schema)
	require.Equal(t, "é\x01\"", command.Emptied()[0].Table)
}
