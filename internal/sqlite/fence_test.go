package sqlite_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/internal/journal"
	"github.com/replagent/replagent/internal/sqlite"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// intrude tries for the write lock without pause, and stop requires that it never got it.
func intrude(t *testing.T, d *database) (stop func()) {
	conn, err := sql.Open("sqlite", d.path)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var group errgroup.Group
	var taken, refused int
	group.Go(func() error {
		for ctx.Err() == nil || taken+refused == 0 {
			if _, err := conn.Exec("BEGIN IMMEDIATE; ROLLBACK"); err == nil {
				taken++
			} else {
				refused++
			}
		}
		return conn.Close()
	})
	return func() {
		cancel()
		require.NoError(t, group.Wait())
		require.Zero(t, taken, "the fence had a gap")
	}
}

func TestFenceHasNoGapThroughApplyAndResync(t *testing.T) {
	p := newPair(t)
	p.Start()
	p.Wait()
	require.NoError(t, p.standby.engine.Fence(t.Context(), new(watchdog.Work)))
	stop := intrude(t, p.standby)
	for key := range int64(30) {
		require.NoError(t, p.primary.Commit(t.Context(), enginetest.Rows{key: {1}}))
		p.Wait()
	}
	p.primary.exec("CREATE INDEX short ON kv (length(value))")
	p.requireEqual()

	p.A.Stop()
	require.NoError(t, os.Remove(filepath.Join(p.primary.dir, "hashes")))
	p.primary.exec("DELETE FROM kv WHERE key > 3000")
	p.A.Start()
	p.requireEqual()
	require.Len(t, p.B.Status().SetAside, 1, "there was no resync")
	stop()
}

func TestFenceWaitsForAnOpenTransactionAndSaysSo(t *testing.T) {
	d := newPair(t).primary
	engine := sqlite.NewEngine(d.options(nil))
	defer func() { require.NoError(t, engine.Close()) }()
	d.exec("COMMIT; PRAGMA journal_mode=WAL; BEGIN")
	var work watchdog.Work
	var fencing errgroup.Group
	require.NoError(t, d.transact(t.Context(), "rw", func(tx *sql.Tx) error {
		_, err := tx.Exec("DELETE FROM kv")
		fencing.Go(func() error { return engine.Fence(t.Context(), &work) })
		require.Eventually(t, func() bool { return strings.Contains(work.WaitingOn(), "write transaction") }, time.Minute, time.Millisecond)
		return err
	}))
	require.NoError(t, fencing.Wait())
	intrude(t, d)()
	require.Empty(t, d.rows())

	require.NoError(t, engine.Unfence(t.Context()))
	d.exec("INSERT INTO kv VALUES (1, 'open again')")
}

func TestChangeOfRoleNeitherRehashesNorEmits(t *testing.T) {
	d, ctx, log := newPair(t).primary, t.Context(), slog.New(slog.DiscardHandler)
	history, err := journal.Open(journal.Options{Dir: t.TempDir(), MaxSize: 1 << 30, Logger: log})
	require.NoError(t, err)
	require.NoError(t, history.Reset(stream.Position{Cluster: "c", Epoch: 1}))
	engine := sqlite.NewEngine(d.options(log))
	defer func() { require.NoError(t, errors.Join(engine.Close(), history.Close())) }()

	// capture returns the work that it took to start.
	capture := func(during func()) (cost uint64) {
		source, err := engine.OpenSource(ctx, "c")
		require.NoError(t, err)
		running, stop := context.WithCancel(ctx)
		var work watchdog.Work
		var group errgroup.Group
		group.Go(func() error { return source.Capture(running, history, func() { cost = work.Count() }, &work) })
		require.NoError(t, source.Flush(ctx))
		during()
		require.NoError(t, source.Flush(ctx))
		stop()
		require.ErrorIs(t, group.Wait(), context.Canceled)
		require.NoError(t, source.Close())
		return cost
	}
	var work watchdog.Work
	rehash := capture(func() {
		d.exec("DELETE FROM kv WHERE key = 1")
		require.NoError(t, engine.Fence(ctx, &work))
	})
	head, stop := history.Head().Position, intrude(t, d)

	require.NoError(t, engine.Demote(ctx, history, &work))
	target, err := engine.OpenTarget(ctx)
	require.NoError(t, err)
	holding, err := target.Recover(ctx, history, &work)
	require.NoError(t, errors.Join(err, target.Close()))
	require.Equal(t, replication.Holding{Contents: replication.Replica, Position: head}, holding)

	require.NoError(t, engine.Promote(ctx, "c", history, &work))
	require.Less(t, capture(func() {})+work.Count(), rehash/10)
	require.Equal(t, head, history.Head().Position)
	stop()
}
