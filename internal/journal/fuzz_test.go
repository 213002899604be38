package journal

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/disk/disktest"
	"github.com/replagent/replagent/replication/stream"
)

func freshOn(t *testing.T, d *disktest.Disk) *Journal {
	t.Helper()
	j, err := openOn(d, nil)
	require.NoError(t, err)
	require.NoError(t, j.Reset(origin()))
	return j
}

// The hash is put right, so that what lies behind it is reached.
func FuzzBatchFromAPeer(f *testing.F) {
	for _, mark := range []string{"mark", ""} {
		b := makeBatch(nil, origin(), 1, bytes.Repeat([]byte("ab"), 200), []byte(mark), time.Unix(1, 0))
		f.Add([]byte(b[:len(b)-hashSize]))
	}
	f.Add(bytes.Repeat([]byte{0xff}, 64))
	f.Fuzz(func(t *testing.T, data []byte) {
		j, run := freshOn(t, disktest.New()), binary.LittleEndian.AppendUint64(slices.Clone(data), xxh3.HashSeed(data, origin().Hash))
		if err := j.Append(run); err != nil {
			require.ErrorIs(t, err, ErrBadRun)
			return
		}
		require.EqualValues(t, len(run), j.Tail().Offset)
		bodies, _, err := readAll(j, origin())
		if err != nil {
			require.ErrorIs(t, err, stream.ErrCorrupt)
		}
		for _, body := range bodies {
			require.Len(t, body, batch(run).bodySize())
		}
	})
}

// Whatever is written over a synced segment, it is read whole or found damaged.
func FuzzDamagedSegment(f *testing.F) {
	for _, at := range []uint16{0, 8, clusterAt, syncedAt, segmentHeaderSize, segmentHeaderSize + 40, 5000} {
		f.Add(at, []byte{3}, false)
		f.Add(at, []byte{}, true)
	}
	f.Fuzz(func(t *testing.T, at uint16, damage []byte, cut bool) {
		d, written := disktest.New(), [][]byte{[]byte("first"), bytes.Repeat([]byte("second"), 100), noise(1, 200)}
		j := freshOn(t, d)
		for _, body := range written {
			commit(t, j, body, "m")
		}
		require.NoError(t, j.Close())
		files, path := d.Mount(nil), j.segments[0].path
		data, err := disk.ReadFile(files, path)
		require.NoError(t, err)
		from := int(at) % len(data)
		if end := from + copy(data[from:], damage); cut {
			data = data[:end]
		}
		require.NoError(t, files.Replace(path, data))

		if j, err = openOn(d, nil); err != nil {
			require.ErrorContains(t, err, "has journal format")
		} else if j.Err() == nil {
			bodies, _, err := readAll(j, origin())
			require.NoError(t, err)
			require.Equal(t, written, bodies)
		}
	})
}
