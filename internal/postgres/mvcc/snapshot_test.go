package mvcc

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/postgres/codec"
)

func TestSeesWhatHadEndedAcrossAWrapOfTheLowHalf(t *testing.T) {
	const epoch = 3 << 32
	s := Snapshot{Next: epoch + 10, Running: []uint64{epoch - 2, epoch + 5}}
	for xid, want := range map[uint32]bool{
		1<<32 - 3: true, 1<<32 - 2: false, 1<<32 - 1: true, 4: true, 5: false, 9: true, 10: false, 11: false, 1 << 30: false,
	} {
		require.Equal(t, want, s.Sees(xid), xid)
	}
}

func TestSnapshotsAreOrderedByWhatTheySee(t *testing.T) {
	inOrder := []Snapshot{{Next: 9}, {Next: 20, Running: []uint64{10, 12}}, {Next: 20, Running: []uint64{12}}, {Next: 23, Running: []uint64{12, 20, 21}}}
	for i, a := range inOrder {
		for j, b := range inOrder {
			require.Equal(t, i < j, a.Before(b), "%v before %v", a, b)
			require.Equal(t, i == j, a.Equal(b))
		}
		r := codec.NewReader(a.Append(nil))
		require.Equal(t, a, Read(&r))
	}
}
