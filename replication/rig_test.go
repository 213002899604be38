package replication_test

import (
	"context"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/compress"
	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/watchdog"
)

// The rig's database has so many rows, each of which is one chunk.
const (
	rowCount = 40
	rowSize  = 64 << 10
	dbSize   = rowCount * rowSize
	never    = 1000 * time.Hour
)

// rig is a primary and a standby on a fake clock, at the real defaults.
type rig struct {
	*enginetest.Pair
	t              *testing.T
	source, target *enginetest.Memory
	random         *rand.ChaCha8
}

type counts = map[replication.Cause]int

// bubble is synctest.Test for code that compresses.
func bubble(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	// The coders are shared, so their channels must be made outside any bubble.
	packed := compress.Pack(nil, make([]byte, 1<<12))
	require.NoError(t, compress.Unpack(make([]byte, 1<<12), packed))
	synctest.Test(t, test)
}

func simulate(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Helper()
	bubble(t, func(t *testing.T) {
		t.Helper()
		r := &rig{t: t, source: enginetest.NewMemory(), target: enginetest.NewMemory(), random: rand.NewChaCha8([32]byte{})}
		r.Pair = enginetest.NewPair(t, r.source, r.target)
		r.Patience = 12 * time.Hour
		for key := range int64(rowCount) {
			r.write(key, rowSize)
		}
		test(t, r)
	})
}

func (r *rig) write(key int64, size int) {
	value := make([]byte, size)
	_, _ = r.random.Read(value)
	require.NoError(r.t, r.source.Commit(r.t.Context(), enginetest.Rows{key: value}))
}

func (r *rig) fault(kind replication.FaultKind, after int64) {
	r.A.Options.Fault = &replication.Fault{Kind: kind, After: after}
}

// bounded returns a context for a call that must not wait for ever.
func (r *rig) bounded() context.Context {
	ctx, cancel := context.WithTimeout(r.t.Context(), 2*time.Minute)
	r.t.Cleanup(cancel)
	return ctx
}

// after lets time pass, and returns the standby's status.
func (r *rig) after(d time.Duration) replication.Status {
	time.Sleep(d)
	synctest.Wait()
	return r.B.Status()
}

// reconnects returns the counts that are not zero.
func (r *rig) reconnects() counts {
	fired := counts{}
	for cause, n := range r.B.Status().Reconnects {
		if n > 0 {
			fired[cause] = n
		}
	}
	return fired
}

// requireFiresIn checks both sides of a threshold, to the millisecond.
func (r *rig) requireFiresIn(d time.Duration, cause replication.Cause) {
	r.t.Helper()
	r.after(d - time.Millisecond)
	require.Empty(r.t, r.reconnects())
	r.after(2 * time.Millisecond)
	require.Equal(r.t, counts{cause: 1}, r.reconnects())
}

func (r *rig) requireEqual() {
	r.t.Helper()
	r.Wait()
	want, _ := r.source.Rows(r.t.Context())
	got, _ := r.target.Rows(r.t.Context())
	require.True(r.t, len(want) > 0 && sameRows(want, got), "the replica differs")
}

func sameRows(a, b enginetest.Rows) bool {
	for key, value := range a {
		if string(b[key]) != string(value) {
			return false
		}
	}
	return len(a) == len(b)
}

func (r *rig) requireCopiedOnce() {
	r.t.Helper()
	require.Less(r.t, r.Network.Sent(), int64(dbSize*11/10), "finished chunks were sent again")
}

func hang(ctx context.Context, _ *watchdog.Work) error {
	<-ctx.Done()
	return context.Cause(ctx)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// once makes a hook act on the first call to its step alone.
func once(db *enginetest.Memory, step enginetest.Step, hook enginetest.Hook) {
	db.On(step, func(ctx context.Context, work *watchdog.Work) error {
		db.On(step, nil)
		return hook(ctx, work)
	})
}

// blockUntil holds a step up on a named lock.
func blockUntil(release <-chan struct{}) enginetest.Hook {
	return func(ctx context.Context, work *watchdog.Work) error {
		defer work.Wait("a lock held by pid 7")()
		select {
		case <-release:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
