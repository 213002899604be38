package change

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/postgres/codec"
)

const (
	// Relation 7 is public.t (k text, v text), whose identity is k.
	relation  = "R\x00\x00\x00\x07public\x00t\x00d\x00\x02" + "\x01k\x00\x00\x00\x00\x19\xff\xff\xff\xff" + "\x00v\x00\x00\x00\x00\x19\xff\xff\xff\xff"
	inserted  = "I\x00\x00\x00\x07N\x00\x02t\x00\x00\x00\x00n"
	toasted   = "U\x00\x00\x00\x07K\x00\x02t\x00\x00\x00\x01an" + "N\x00\x02uu"
	truncated = "T\x00\x00\x00\x01\x00\x00\x00\x00\x07"
)

func transaction(records ...string) []byte {
	body := []byte{codec.Format}
	for _, record := range records {
		body = codec.AppendBytes(body, record)
	}
	return body
}

func read(body []byte) (records []Record, err error) {
	err = NewReader().Each(bytes.NewReader(body), func(r *Record) error {
		kept := *r
		kept.Old, kept.New = slices.Clone(r.Old), slices.Clone(r.New)
		records = append(records, kept)
		return nil
	})
	return records, err
}

func TestRecordsAreReadBack(t *testing.T) {
	sequences := []Sequence{{`"s"."a"`, -5, true}, {`"s"."b"`, 1 << 62, false}}
	records, err := read(transaction(string(BeginRecord(42)), relation, inserted, toasted, truncated,
		string(SequencesRecord(sequences)), string(DriftRecord("why"))))
	require.NoError(t, err)
	require.Len(t, records, 6)

	require.Equal(t, uint32(42), records[1].XID)
	require.Equal(t, "public.t", records[1].Relation.String())
	require.NotNil(t, records[1].New[0].Text, "an empty value is not NULL")
	require.Nil(t, records[1].New[1].Text)
	require.Equal(t, []Value{{Text: []byte("a")}, {Unchanged: true}}, records[2].New, "a TOASTed key comes from the old row")
	require.Equal(t, []*Relation{records[1].Relation}, records[3].Truncated)
	require.Equal(t, sequences, records[4].Sequences)
	require.Equal(t, "why", records[5].Drift)
}

func TestDamageIsNeverTheEndOfATransaction(t *testing.T) {
	whole := transaction(relation, toasted)
	for size := len(transaction(relation)) + 1; size < len(whole); size++ {
		_, err := read(whole[:size])
		require.Error(t, err, size)
	}
	for _, body := range [][]byte{transaction(inserted), transaction(truncated), transaction("?"), transaction(relation, toasted[:len(toasted)-1])} {
		_, err := read(body)
		require.ErrorIs(t, err, codec.ErrDamaged)
	}
}

func TestNewerFormatIsRefusedByName(t *testing.T) {
	_, err := read([]byte{codec.Format + 1})
	require.ErrorContains(t, err, "has format 3")
}

func FuzzRowsMatchTheirRelation(f *testing.F) {
	f.Add(relation, inserted)
	f.Add(relation, toasted)
	f.Add(relation, truncated)
	f.Fuzz(func(t *testing.T, first, second string) {
		records, _ := read(transaction(first, second))
		for _, r := range records {
			for _, row := range [][]Value{r.Old, r.New} {
				if row != nil {
					require.Len(t, row, len(r.Relation.Columns))
				}
			}
		}
	})
}
