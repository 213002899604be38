package sqlite

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/replication/stream"
)

func FuzzPlan(f *testing.F) {
	for _, pages := range []page.Number{1, 4096, 4097, 16384, 1<<32 - 2} {
		plan, err := newPlan("id", stream.Position{}, page.State{Size: 4096, Pages: pages}, 0o644)
		require.NoError(f, err)
		_, err = parseLayout(plan)
		require.NoError(f, err)
		f.Add(plan.Meta, uint8(len(plan.Parts)), []byte{0, 0, 0, 2})
	}
	f.Add([]byte(`{"version":1}`), uint8(1), []byte{1})
	f.Fuzz(func(t *testing.T, meta []byte, parts uint8, mark []byte) {
		l, err := parseLayout(copy.Plan{Meta: meta, Parts: make([]copy.Part, parts)})
		if err != nil {
			return
		}
		var covered page.Number
		for part := range int(parts) {
			first, last := l.bounds(part)
			require.Equal(t, covered+1, first)
			covered = last
			if next, err := l.next(part, copy.Progress{Mark: mark}); err == nil {
				require.True(t, first <= next && next-1 <= last)
			}
		}
		require.Equal(t, l.Start.Pages, covered)
	})
}
