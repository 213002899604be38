package sqlite_test

import (
	"context"
	"database/sql"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/disk/disktest"
	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/internal/sqlite"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

func TestNothingIsOfferedOrRecordedBeforeWhatItStandsForIsSynced(t *testing.T) {
	// The folders come first, so that they outlast the nodes.
	dirs := []string{disktest.Dir(t), disktest.Dir(t)}
	p := newPair(t)
	for i, d := range []*database{p.primary, p.standby} {
		require.NoError(t, os.CopyFS(dirs[i], os.DirFS(filepath.Dir(d.path))))
		d.path, d.dir = filepath.Join(dirs[i], filepath.Base(d.path)), filepath.Join(dirs[i], "engine")
	}
	// Closing a connection may write the WAL out, so the application keeps one open.
	app, err := sql.Open("sqlite", "file:"+p.primary.path+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)")
	require.NoError(t, err)
	defer app.Close()
	remove := func(key int) {
		_, err := app.ExecContext(t.Context(), "DELETE FROM kv WHERE key = ?", key)
		require.NoError(t, err)
	}
	remove(1)
	p.A.Database, p.B.Database = audited{p.primary}, audited{p.standby}
	p.stallCopy()
	remove(2) // for the overlay
	require.NoError(t, p.A.WaitStandbys(t.Context(), 0))
	p.Network.Cut()
	p.Wait()
	remove(3)
	p.Wait()
	p.B.Stop() // which raises the floor
	p.A.Stop() // which saves the hashes
}

// audited is a database whose engine is checked against the kernel at each
// step that needs a sync before it. Nothing else may be writing at the time.
type audited struct{ *database }

func (a audited) OpenEngine(_ bool, log *slog.Logger) enginetest.Engine {
	return auditedEngine{sqlite.NewEngine(a.options(log)), a.database}
}

type auditedEngine struct {
	*sqlite.Engine
	db *database
}

func (e auditedEngine) OpenSource(ctx context.Context, cluster stream.ClusterID) (replication.Source, error) {
	source, err := e.Engine.OpenSource(ctx, cluster)
	return auditedSource{source, e.db}, err
}

func (e auditedEngine) OpenTarget(ctx context.Context) (replication.Target, error) {
	target, err := e.Engine.OpenTarget(ctx)
	return auditedTarget{target, e.db}, err
}

// auditedJournal takes a call of Keep as the word that a position is recorded.
type auditedJournal struct {
	stream.Writer
	db      *database
	standby bool
	synced  atomic.Uint64
}

func (j *auditedJournal) Commit(mark []byte) (stream.Position, error) {
	disktest.AssertSynced(j.db.t, j.db.path+"-wal")
	return j.Writer.Commit(mark)
}

func (j *auditedJournal) Sync() error {
	j.synced.Store(uint64(j.Head().Position.Offset))
	return j.Writer.Sync()
}

func (j *auditedJournal) Keep(after stream.Position) {
	assert.LessOrEqual(j.db.t, uint64(after.Offset), j.synced.Load(), "a position is recorded that the journal may lose")
	if j.standby {
		disktest.AssertSynced(j.db.t, j.db.path+"-wal")
	}
	j.Writer.Keep(after)
}

type auditedSource struct {
	replication.Source
	db *database
}

func (s auditedSource) Capture(ctx context.Context, journal stream.Writer, started func(), work *watchdog.Work) error {
	return s.Source.Capture(ctx, &auditedJournal{Writer: journal, db: s.db}, started, work)
}

type auditedTarget struct {
	replication.Target
	db *database
}

func (t auditedTarget) OpenPart(ctx context.Context, part int, work *watchdog.Work) (copy.PartWriter, error) {
	writer, err := t.Target.OpenPart(ctx, part, work)
	return auditedPart{writer, t.db}, err
}

func (t auditedTarget) Finish(ctx context.Context, history stream.History, end stream.Position, work *watchdog.Work) (stream.Position, error) {
	at, err := t.Target.Finish(ctx, &auditedJournal{Writer: history.(stream.Writer), db: t.db, standby: true}, end, work)
	disktest.AssertSynced(t.db.t, t.db.path)
	return at, err
}

type auditedPart struct {
	copy.PartWriter
	db *database
}

func (p auditedPart) Commit(reached copy.Progress) error {
	err := p.PartWriter.Commit(reached)
	disktest.AssertSynced(p.db.t, p.db.path+".replagent-staging")
	disktest.AssertSynced(p.db.t, filepath.Join(p.db.dir, "standby.json"))
	return err
}
