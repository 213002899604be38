package copy_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// counter is an engine whose parts are runs of one-byte chunks. Reading a
// chunk takes a second, and a commit ten.
type counter struct {
	copy.Source
	copy.Target

	mu                    sync.Mutex
	cursor                copy.Cursor
	written               int
	opened                map[int]time.Time
	finished              map[int]time.Time
	writeFail, commitFail error
}

func newCounter(parts ...copy.Part) *counter {
	return &counter{
		cursor: copy.NewCursor(copy.Plan{Parts: parts, Parallel: 2}),
		opened: map[int]time.Time{}, finished: map[int]time.Time{},
	}
}

func (*counter) Read(_ context.Context, req copy.Request, send func([]byte, copy.Progress) error, _ *watchdog.Work) (err error) {
	for at := req.Cursor.Parts[req.Part]; err == nil && !at.Done; err = send([]byte{1}, at) {
		time.Sleep(time.Second)
		at.Bytes++
		at.Done = at.Bytes == req.Cursor.Plan.Parts[req.Part].Size
	}
	return err
}

func (*counter) End(context.Context, copy.Cursor, *watchdog.Work) (stream.Position, error) {
	return stream.Position{}, nil
}

func (c *counter) OpenPart(_ context.Context, part int, _ *watchdog.Work) (copy.PartWriter, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.opened[part] = time.Now()
	return c, nil
}

func (c *counter) Write(copy.Chunk) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.written++
	return c.writeFail
}

func (c *counter) Commit(copy.Progress) error { time.Sleep(10 * time.Second); return c.commitFail }
func (*counter) Close() error                 { return nil }

func (c *counter) committed(part int, reached copy.Progress) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cursor.Parts[part], c.finished[part] = reached, time.Now()
}

// session copies for a time, and returns what the loader did.
func (c *counter) session(t *testing.T, length time.Duration) error {
	t.Helper()
	loader, loaded := copy.NewLoader(c, c.cursor, c.committed, nil), make(chan error)
	link, cut := context.WithTimeout(t.Context(), length)
	defer cut()
	from := c.cursor.Clone()
	go func() { err := loader.Run(t.Context()); cut(); loaded <- err }()
	_, _ = copy.Send(link, c, from, nil, func(chunk copy.Chunk) error { return loader.Put(link, chunk) }, nil)
	loader.Close()
	return <-loaded
}

func TestSmallPartsDoNotWaitForAHugeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCounter(copy.Part{Size: 1000}, copy.Part{Size: 900}, copy.Part{Size: 2}, copy.Part{Size: 3})
		require.NoError(t, c.session(t, time.Minute))
		require.True(t, c.cursor.Parts[2].Done && c.cursor.Parts[3].Done)
		require.Positive(t, c.cursor.Parts[0].Bytes)
	})
}

func TestAStageIsCommittedBeforeTheNextIsWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCounter(copy.Part{Size: 1, Stage: 7}, copy.Part{Size: 5, Stage: -1}, copy.Part{Size: 2, Stage: -1})
		require.NoError(t, c.session(t, time.Hour))
		require.True(t, c.cursor.Done())
		require.False(t, c.opened[0].Before(c.finished[1]))
	})
}

func TestEveryAttemptKeepsAllThatItWasGiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCounter(copy.Part{Size: 20}, copy.Part{Size: 20}, copy.Part{Size: 10, Stage: 1})
		for range 30 {
			require.NoError(t, c.session(t, 1500*time.Millisecond))
		}
		require.True(t, c.cursor.Done())
		require.Equal(t, 50, c.written)
	})
}

func TestAFailedWriteOrCommitNeverMovesTheCursor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		full := errors.New("disk full")
		for _, fails := range [][2]error{{full, nil}, {nil, full}} {
			c := newCounter(copy.Part{Name: "orders", Size: 5})
			c.writeFail, c.commitFail = fails[0], fails[1]
			require.EqualError(t, c.session(t, time.Hour), "store orders: disk full")
			require.Zero(t, c.cursor.Parts[0])
		}
	})
}

func TestAChunkOutsideThePlanIsRefused(t *testing.T) {
	for part, cause := range map[int]string{9: "part 9 of a plan with 2", 1: "came before its turn"} {
		c := newCounter(copy.Part{Size: 1}, copy.Part{Size: 1, Stage: 1})
		loader := copy.NewLoader(c, c.cursor, c.committed, nil)
		require.NoError(t, loader.Put(t.Context(), copy.Chunk{Part: part}))
		require.ErrorContains(t, loader.Run(t.Context()), cause)
		require.Zero(t, c.written)
	}
}
