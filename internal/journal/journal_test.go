package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/replication/stream"
)

func origin() stream.Position { return stream.Position{Cluster: "c", Epoch: 1, Hash: 42} }

func openIn(t *testing.T, dir string, maxSize int64) *Journal {
	t.Helper()
	j, err := Open(Options{Dir: dir, MaxSize: maxSize, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, j.Close()) })
	return j
}

func fresh(t *testing.T, maxSize int64) *Journal {
	t.Helper()
	j := openIn(t, t.TempDir(), maxSize)
	require.NoError(t, j.Reset(origin()))
	return j
}

func reopen(t *testing.T, j *Journal) *Journal {
	t.Helper()
	require.NoError(t, j.Close())
	return openIn(t, j.opts.Dir, j.opts.MaxSize)
}

func noise(seed byte, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

func commit(t *testing.T, j *Journal, body []byte, mark string) stream.Position {
	t.Helper()
	_, err := j.Write(body)
	require.NoError(t, err)
	at, err := j.Commit([]byte(mark))
	require.NoError(t, err)
	return at
}

func readAll(j *Journal, after stream.Position) (bodies [][]byte, ends []stream.Position, err error) {
	r, err := j.Open(after)
	if err != nil {
		return nil, nil, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	for {
		c, err := r.Next()
		if errors.Is(err, io.EOF) {
			return bodies, ends, nil
		}
		var body []byte
		if err == nil {
			body, err = io.ReadAll(r)
		}
		if err != nil {
			return bodies, ends, err
		}
		bodies, ends = append(bodies, body), append(ends, c.Position)
	}
}

func flip(t *testing.T, path string, offset int64) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data[offset] ^= 1
	require.NoError(t, os.WriteFile(path, data, 0o600))
}

func TestAStandbyThatIsStoppedAnywhereEndsWithTheSameHistory(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	primary, standby := fresh(t, 1<<20), fresh(t, 1<<20)
	primary.Keep(origin())
	var bodies [][]byte
	var ends []stream.Position
	for i := range 60 {
		size := []int{0, 1, 100, maxBody - 1, maxBody, maxBody + 1, 3 * maxBody}[random.IntN(7)]
		body := noise(byte(i), size)
		if i%2 == 0 {
			body = bytes.Repeat([]byte{byte(i)}, size)
		}
		if i%7 == 0 {
			_, err := primary.Write(noise(0, 2*maxBody))
			require.NoError(t, err)
			require.NoError(t, primary.Abort())
		}
		bodies, ends = append(bodies, body), append(ends, commit(t, primary, body, "m"))
	}

	for standby.Tail() != primary.Tail() {
		standby.Keep(origin())
		batches, err := primary.OpenBatches(standby.Tail())
		require.NoError(t, err)
		run, err := batches.Next()
		require.NoError(t, err)
		require.NoError(t, standby.Append(run))
		require.ErrorIs(t, standby.Append(run), ErrBadRun)
		require.NoError(t, batches.Close())
		if tail := standby.Tail(); random.IntN(4) == 0 {
			standby = reopen(t, standby)
			require.Equal(t, tail, standby.Tail())
		}
	}
	gotBodies, gotEnds, err := readAll(standby, origin())
	require.NoError(t, err)
	require.Equal(t, ends, gotEnds)
	require.Equal(t, bodies, gotBodies)
}

func TestReadersSeeOnlyWholeTransactionsAndMaySkipThem(t *testing.T) {
	j := fresh(t, 1<<30)
	commit(t, j, noise(1, 3*maxBody), "first")
	commit(t, j, []byte("small"), "second")
	_, err := j.Write(noise(2, 3*maxBody))
	require.NoError(t, err)

	r, err := j.Open(origin())
	require.NoError(t, err)
	for _, mark := range []string{"first", "second"} {
		c, err := r.Next()
		require.NoError(t, err)
		require.Equal(t, mark, string(c.Mark))
	}
	_, err = r.Next()
	require.ErrorIs(t, err, io.EOF)
	commit(t, j, nil, "third")
	c, err := r.Next()
	require.NoError(t, err)
	require.Equal(t, "third", string(c.Mark))
	require.NoError(t, r.Close())
}

func TestAPositionIsProvedByItsHash(t *testing.T) {
	j, other := fresh(t, 1<<30), fresh(t, 1<<30)
	at, twin := commit(t, j, []byte("ours"), "m"), commit(t, other, []byte("them"), "m")
	require.Equal(t, at.Offset, twin.Offset)
	commit(t, j, []byte("more"), "m")

	require.NoError(t, j.Contains(at))
	require.ErrorIs(t, j.Contains(twin), stream.ErrUnknown)
	require.ErrorIs(t, other.Contains(j.Tail()), stream.ErrUnknown)
	at.Cluster = "another"
	require.ErrorIs(t, j.Contains(at), stream.ErrUnknown)

	head := j.Tail()
	_, err := j.Restart()
	require.NoError(t, err)
	require.ErrorIs(t, j.Contains(head), stream.ErrTrimmed)
}

func TestHistoryIsBoundedUnlessItIsPinned(t *testing.T) {
	const limit = 1 << 20
	j := fresh(t, limit)
	grow := func() {
		for range 100 {
			commit(t, j, noise(1, 30<<10), "m")
		}
	}
	pin := j.NewPin(Yielding)
	pin.Move(origin())
	grow()
	require.NoError(t, j.Contains(origin()))

	pin.Release()
	grow()
	require.ErrorIs(t, j.Contains(origin()), stream.ErrTrimmed)
	paths, err := j.segmentPaths()
	require.NoError(t, err)
	var size int64
	for _, path := range paths {
		info, err := os.Stat(path)
		require.NoError(t, err)
		size += info.Size()
	}
	require.InDelta(t, limit*7/8, size, limit/8+MaxBatch)
}

func TestAShortDiskBreaksOnlyYieldingPins(t *testing.T) {
	j := fresh(t, 512<<10)
	j.NewPin(Yielding).Move(origin())
	var kept stream.Position
	for i := range 10 {
		if at := commit(t, j, noise(1, minSegment), "m"); i == 4 {
			kept = at
			j.Keep(at)
		}
	}
	require.NoError(t, j.trim(true))
	require.ErrorIs(t, j.Contains(origin()), stream.ErrTrimmed)
	require.NoError(t, j.Contains(kept))
}

func TestATransactionOverTheLimitCanStillBeRead(t *testing.T) {
	j := fresh(t, 256<<10)
	commit(t, j, noise(1, 2<<20), "m")
	commit(t, j, nil, "m")
	bodies, _, err := readAll(j, origin())
	require.NoError(t, err)
	require.Len(t, bodies, 2)
}

func TestTheLastMarkSurvivesACrashInANewSegment(t *testing.T) {
	j := fresh(t, 256<<10)
	at := commit(t, j, noise(1, 2*minSegment), "resume here")
	_, err := j.Write(noise(2, 2*maxBody))
	require.NoError(t, err)
	require.Len(t, j.segments, 2)

	head := reopen(t, j).Head()
	require.Equal(t, at, head.Position)
	require.Equal(t, "resume here", string(head.Mark))
}

func TestATornEndIsDroppedButDamageIsNeverTheEnd(t *testing.T) {
	for name, synced := range map[string]bool{"torn": false, "damaged": true} {
		t.Run(name, func(t *testing.T) {
			j := fresh(t, 1<<30)
			first := commit(t, j, noise(1, 1000), "m")
			require.NoError(t, j.Sync())
			commit(t, j, noise(2, 1000), "m")
			if synced {
				require.NoError(t, j.Sync())
			}
			flip(t, j.segments[0].path, j.segments[0].fileOffset(first.Offset)+500)

			after := openIn(t, j.opts.Dir, 1<<30)
			if synced {
				require.Zero(t, after.Head().Position)
				require.ErrorIs(t, after.Err(), stream.ErrCorrupt)
			} else {
				require.Equal(t, first, after.Tail())
			}
		})
	}
}

func TestDamageToOldHistoryIsAnErrorAndThenAvoided(t *testing.T) {
	for name, damage := range map[string]func(t *testing.T, path string){
		"body":    func(t *testing.T, path string) { t.Helper(); flip(t, path, segmentHeaderSize+500) },
		"sizes":   func(t *testing.T, path string) { t.Helper(); flip(t, path, segmentHeaderSize+3) },
		"cut off": func(t *testing.T, path string) { t.Helper(); require.NoError(t, os.Truncate(path, segmentHeaderSize)) },
	} {
		t.Run(name, func(t *testing.T) {
			j := fresh(t, 512<<10)
			first := commit(t, j, noise(1, minSegment), "m")
			commit(t, j, noise(2, 100), "m")
			damage(t, j.segments[0].path)

			_, _, err := readAll(j, origin())
			require.ErrorIs(t, err, stream.ErrCorrupt)
			require.ErrorIs(t, j.Contains(origin()), stream.ErrTrimmed)
			require.NoError(t, j.Contains(first))
		})
	}
}

func TestAMissingSegmentIsNotSkipped(t *testing.T) {
	j := fresh(t, 512<<10)
	for range 4 {
		commit(t, j, noise(1, minSegment), "m")
	}
	require.NoError(t, os.Remove(j.segments[1].path))
	bodies, _, err := readAll(reopen(t, j), origin())
	require.ErrorIs(t, err, stream.ErrCorrupt)
	require.Len(t, bodies, 1)
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	j := fresh(t, 1<<30)
	path := j.segments[0].path
	flip(t, path, 9)
	require.ErrorIs(t, reopen(t, j).Err(), stream.ErrCorrupt, "a flipped bit is no newer format")

	header := append(binary.LittleEndian.AppendUint64([]byte(segmentMagic), formatVersion+1), "any layout"...)
	require.NoError(t, os.WriteFile(path, header, 0o600))
	_, err := Open(j.opts)
	require.ErrorContains(t, err, "has journal format 2, and this release reads format 1")
}
