package transfer

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/mvcc"
)

func FuzzCursor(f *testing.F) {
	meta, err := codec.Marshal(&Meta{Tables: 1, Ranges: []Range{{Through: [][]byte{[]byte("k")}}}})
	require.NoError(f, err)
	early, late := mvcc.Snapshot{Next: 9, Running: []uint64{7}}, mvcc.Snapshot{Next: 12}
	f.Add(meta, RangeMark{First: early, Last: late, After: [][]byte{[]byte("k")}}.Encode(), MendMark{Until: late, Records: 3}.Encode())
	f.Add(meta[:len(meta)/2], []byte{1}, []byte{})
	f.Fuzz(func(t *testing.T, meta, ofRange, ofMend []byte) {
		if mark, err := ReadRangeMark(ofRange); err == nil {
			again, err := ReadRangeMark(mark.Encode())
			require.NoError(t, err)
			require.Equal(t, mark, again)
		}
		if mark, err := ReadMendMark(ofMend); err == nil {
			again, err := ReadMendMark(mark.Encode())
			require.NoError(t, err)
			require.Equal(t, mark, again)
		}
		cursor := copy.NewCursor(copy.Plan{Meta: meta, Parts: make([]copy.Part, 4)})
		cursor.Parts[1], cursor.Parts[2] = copy.Progress{Mark: ofRange, Done: true}, copy.Progress{Mark: ofMend}
		if m, err := ReadMeta(cursor.Plan); err == nil {
			if snapshots, err := m.Snapshots(cursor); err == nil {
				require.Len(t, snapshots, m.Tables)
			}
		}
	})
}

func FuzzChunk(f *testing.F) {
	f.Add(append(Header(nil, Rows, 2), "rows"...))
	f.Add(Header(nil, Forget, 3))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, table, _, err := Parse(data, 3); err == nil {
			require.Contains(t, []int{0, 1, 2}, table)
		}
	})
}
