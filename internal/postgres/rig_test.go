package postgres_test

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/journal"
	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/internal/postgres/standby"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

var errCut = errors.New("the test cut the link")

// rig drives the two halves of a copy by hand, with one journal between them.
type rig struct {
	t        *testing.T
	from, to database
	journal  *journal.Journal
	// journalDir is where that is stored.
	journalDir string
	source     replication.Source
	target     replication.Target
	stop       func()
	work       watchdog.Work
	// sent counts the bytes of each stage.
	sent [3]int
}

func newJournal(t *testing.T, dir string) *journal.Journal {
	j, err := journal.Open(journal.Options{Dir: dir, MaxSize: 1 << 30, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	require.NoError(t, j.Reset(stream.Position{Cluster: "test", Epoch: 1}))
	t.Cleanup(func() { require.NoError(t, j.Close()) })
	return j
}

func newRig(t *testing.T, from, to database) *rig {
	b := &rig{t: t, from: from, to: to, journalDir: t.TempDir()}
	b.journal = newJournal(t, b.journalDir)
	var err error
	b.target, err = to.OpenEngine(false, nil).OpenTarget(t.Context())
	require.NoError(t, err)
	b.startSource()
	t.Cleanup(func() {
		b.stop()
		require.NoError(t, b.target.Close())
	})
	return b
}

// rigOf returns a rig whose primary has run a script.
func rigOf(t *testing.T, script string) *rig {
	from := newDatabase(t)
	from.Script(t, script)
	return newRig(t, from, newDatabase(t))
}

// replica is rigOf, with the copy finished.
func replica(t *testing.T, script string) *rig {
	b := rigOf(t, script)
	require.True(t, b.send(never))
	return b
}

func (b *rig) startSource() {
	b.source, b.stop = startCapture(b.t, b.from.OpenEngine(false, nil), b.journal, &b.work)
}

func startCapture(t *testing.T, engine replication.Engine, into *journal.Journal, work *watchdog.Work) (_ replication.Source, stop func()) {
	source, err := engine.OpenSource(t.Context(), "test")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	started, ended := make(chan struct{}), make(chan error, 1)
	go func() { ended <- source.Capture(ctx, into, func() { close(started) }, work) }()
	select {
	case <-started:
	case err := <-ended:
		require.FailNow(t, "capture did not start", err)
	}
	return source, sync.OnceFunc(func() {
		cancel()
		<-ended
		require.NoError(t, errors.Join(source.Close(), into.Abort()))
	})
}

// restartSource loses every snapshot, and all else that the primary remembers.
func (b *rig) restartSource() {
	b.stop()
	b.startSource()
}

func (b *rig) cursor() copy.Cursor {
	holding, err := b.target.Recover(b.t.Context(), b.journal, &b.work)
	require.NoError(b.t, err)
	if holding.Contents == replication.Partial {
		return holding.Cursor
	}
	return b.begin()
}

func (b *rig) begin() copy.Cursor { return b.beginFor(copy.ReasonBehind) }

func (b *rig) beginFor(why copy.Reason) copy.Cursor {
	plan, err := b.source.Plan(b.t.Context(), rand.Text(), &b.work)
	require.NoError(b.t, err)
	require.NoError(b.t, b.target.Begin(b.t.Context(), plan, why, &b.work))
	return copy.NewCursor(plan)
}

// send goes on with the copy, and calls after once each chunk is committed. If
// that returns true it stops there, and otherwise it finishes the replica.
func (b *rig) send(after func(stage int) (cut bool)) (finished bool) {
	finished, err := b.try(after)
	require.NoError(b.t, err)
	return finished
}

func (b *rig) try(after func(stage int) (cut bool)) (finished bool, err error) {
	var (
		ctx, cursor = b.t.Context(), b.cursor()
		mu          sync.Mutex
		cut         bool
	)
	basis, err := b.target.Basis(ctx, &b.work)
	require.NoError(b.t, err)
	end, err := copy.Send(ctx, b.source, cursor, basis, func(chunk copy.Chunk) error {
		mu.Lock()
		defer mu.Unlock()
		if cut {
			return errCut
		}
		w, err := b.target.OpenPart(ctx, chunk.Part, &b.work)
		if err != nil {
			return err
		}
		defer w.Close()
		if err := w.Write(chunk); err != nil {
			return err
		}
		if err := w.Commit(chunk.Reached); err != nil {
			return err
		}
		stage := cursor.Plan.Parts[chunk.Part].Stage
		b.sent[stage] += len(chunk.Data)
		cut = after(stage)
		return nil
	}, &b.work)
	switch {
	case errors.Is(err, errCut):
		return false, nil
	case errors.Is(err, standby.ErrNewBasis):
		return b.try(after)
	case err != nil:
		return false, err
	}
	_, err = b.target.Finish(ctx, b.journal, end, &b.work)
	return true, err
}

func cutAfter(stage, chunks int) func(int) bool {
	return func(at int) bool {
		if at == stage {
			chunks--
		}
		return chunks == 0
	}
}

func never(int) bool { return false }

// catchUp applies all that the primary has committed, merged into one transaction.
func (b *rig) catchUp() error {
	ctx := b.t.Context()
	require.NoError(b.t, b.source.Flush(ctx))
	holding, err := b.target.Recover(ctx, b.journal, &b.work)
	require.NoError(b.t, err)
	require.Equal(b.t, replication.Replica, holding.Contents)
	transactions, err := b.journal.Open(holding.Position)
	require.NoError(b.t, err)
	defer transactions.Close()
	return b.target.Apply(ctx, transactions, func(stream.Position) {}, &b.work)
}

func (b *rig) requireSame() {
	b.t.Helper()
	require.NoError(b.t, b.catchUp())
	pgtest.RequireSameRows(b.t, b.from.Database, b.to.Database)
}

func (b *rig) requireSameSchema() {
	b.t.Helper()
	b.requireSame()
	require.Equal(b.t, b.from.applicationSchema(b.t), b.to.applicationSchema(b.t))
}

func until(t *testing.T, condition func() bool) {
	for t.Context().Err() == nil && !condition() {
		<-time.After(5 * time.Millisecond)
	}
}
