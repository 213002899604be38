package replication

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/disk/disktest"
	"github.com/replagent/replagent/replication/internal/wire"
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

// A cursor that passes Validate can be used without another check.
func FuzzCursor(f *testing.F) {
	const plan = `"plan":{"id":"p","start":{"epoch":1},"parallel":2,"parts":[{"name":"t","size":9},{"stage":1}]}`
	f.Add(`{"cursor":{` + plan + `,"parts":[{"mark":"aw==","bytes":4},{"done":true}]}}`)
	f.Add(`{"cursor":{` + plan + `,"parts":[{}]}}`)
	f.Add(`{"needs_copy":"behind"}`)
	f.Fuzz(func(t *testing.T, body string) {
		r, err := decode[resume]([]byte(body))
		if err != nil || r.Cursor == nil || r.Cursor.Validate() != nil {
			return
		}
		var standby replica
		standby.view.holding.Cursor = *r.Cursor
		standby.view.copy.track(*r.Cursor)
		require.Equal(t, r.Cursor.Done(), standby.view.copy.complete())
		require.LessOrEqual(t, len(standby.tables(time.Now())), maxTables)

		_, err = copy.Send(t.Context(), nothingToCopy{}, *r.Cursor, nil, nil, nil)
		require.Equal(t, r.Cursor.Done(), err == nil)
	})
}

func FuzzClusterRecord(f *testing.F) {
	state := []byte(`{"self":"a","record":{"cluster":"c","epoch":1,"primary":"a"},"side":"primary"}`)
	whole, err := json.Marshal(clusterFile{Version: clusterFormat, Checksum: xxh3.Hash(state), State: state})
	require.NoError(f, err)
	f.Add(whole)
	f.Add(whole[:len(whole)/2])
	f.Add([]byte(`{"version":2}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		files := disktest.New().Mount(nil)
		require.NoError(t, files.Replace(clusterName, data))
		if s, err := readStored(files, ""); err != nil {
			require.Regexp(t, "is damaged|has format", err.Error())
		} else {
			require.EqualValues(t, "a", s.Self)
			require.Equal(t, sidePrimary, s.Side)
		}
	})
}

func TestAReasonFromAPeerIsOneOfOursSinceAFileMayBeNamedAfterIt(t *testing.T) {
	plan, err := decode[copyPlan]([]byte(`{"reason":"diverged"}`))
	require.NoError(t, err)
	require.Equal(t, copy.ReasonDiverged, plan.Reason)
	_, err = decode[copyPlan]([]byte(`{"reason":"/../../elsewhere"}`))
	require.ErrorIs(t, err, wire.ErrBadFrame)
}
