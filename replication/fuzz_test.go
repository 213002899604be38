package replication

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
)

func FuzzChunk(f *testing.F) {
	f.Add(appendChunk(nil, copy.Chunk{Part: 3, Data: []byte("rows"), Reached: copy.Progress{Mark: []byte("k"), Bytes: 9, Done: true}}))
	f.Add(appendChunk(nil, copy.Chunk{}))
	f.Add([]byte("a chunk with a mark that is far too long"))
	f.Fuzz(func(t *testing.T, body []byte) {
		chunk, err := parseChunk(body)
		if err != nil {
			return
		}
		again, err := parseChunk(appendChunk(nil, chunk))
		require.NoError(t, err)
		require.Equal(t, chunk, again)
	})
}
