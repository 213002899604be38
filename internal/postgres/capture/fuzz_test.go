package capture

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/replication/stream"
)

func FuzzMark(f *testing.F) {
	f.Add(mark{Origin: origin{1, 2, 3, 4}, LSN: 100, Time: 1, Settled: stream.Position{Cluster: "c", Epoch: 1}}.encode())
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := decodeMark(data); err == nil {
			again, err := decodeMark(m.encode())
			require.NoError(t, err)
			require.Equal(t, m, again)
		}
	})
}
