package postgres_test

import (
	"archive/zip"
	"bytes"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/journal"
	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/internal/postgres/transfer"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Each fixture is what a release left: the primary's folder, its journal, and dumps of a standby that is behind and
// of one that has yet to finish a mended copy. It never changes once the release is out. One that changes a format adds another.
const (
	fixtures      = "testdata/format-*.zip"
	latestFixture = "testdata/format-2.zip"
)

var writeFixture = flag.Bool("write-fixture", false, "write "+latestFixture+" with this build")

func makeFixture(t *testing.T) {
	oldest := servers.Server(t, "version 15", pgtest.Options{Version: 15})
	scratch := func() database { return databaseOf(t, oldest.CreateDatabase(t)) }
	from, whole, copying := scratch(), scratch(), scratch()
	from.Exec(t, `CREATE TABLE t (k serial PRIMARY KEY, v text); INSERT INTO t (v) SELECT repeat('v', 1000) FROM generate_series(1, 200);
		CREATE TABLE bag AS SELECT 1 AS a; CREATE MATERIALIZED VIEW m AS SELECT count(*) FROM t`)
	b := newRig(t, from, whole)
	require.True(t, b.send(never))
	require.NoError(t, b.target.Close())

	target, err := copying.OpenEngine(false, nil).OpenTarget(t.Context())
	require.NoError(t, err)
	b.target = unfinishing{target}
	require.False(t, b.send(cutAfter(transfer.RangeStage, 3)))
	from.Exec(t, "UPDATE t SET v = 'mended' WHERE k = 1")
	b.restartSource()
	require.True(t, b.send(never))
	require.Positive(t, b.sent[transfer.MendStage])
	from.Script(t, `INSERT INTO t (v) VALUES ('new'); DELETE FROM t WHERE k = 2; TRUNCATE bag; INSERT INTO bag VALUES (2); REFRESH MATERIALIZED VIEW m;
		ALTER TABLE t ADD n int DEFAULT 7; ALTER TABLE bag ALTER a TYPE text USING a || '!'; DELETE FROM t WHERE k = 3; REFRESH MATERIALIZED VIEW m;`)
	require.NoError(t, b.source.Flush(t.Context()))
	b.stop()

	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "primary"), os.DirFS(from.dir)))
	require.NoError(t, b.journal.Sync())
	require.NoError(t, os.CopyFS(filepath.Join(dir, "journal"), os.DirFS(b.journalDir)))
	for name, db := range map[string]database{"whole": whole, "copying": copying} {
		dump := regexp.MustCompile(`(?m)^\\(un)?restrict .*\n`).ReplaceAllString(db.Output(t, "pg_dump"), "")
		require.NoError(t, os.WriteFile(filepath.Join(dir, name+".sql"), []byte(dump), 0o600))
	}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	require.NoError(t, archive.AddFS(os.DirFS(dir)))
	require.NoError(t, archive.Close())
	require.NoError(t, os.WriteFile(latestFixture, packed.Bytes(), 0o644))
}

// unfinishing is a standby that stops short of a copy's last step.
type unfinishing struct{ replication.Target }

func (unfinishing) Finish(context.Context, stream.History, stream.Position, *watchdog.Work) (stream.Position, error) {
	return stream.Position{}, nil
}

func TestStandbysOfEveryFormatGoOnWhereTheyStopped(t *testing.T) {
	if *writeFixture {
		makeFixture(t)
	}
	t.Parallel()
	paths, err := filepath.Glob(fixtures)
	require.NoError(t, err)
	require.Contains(t, paths, latestFixture)
	for _, path := range paths {
		for name, contents := range map[string]replication.Contents{"whole": replication.Replica, "copying": replication.Partial} {
			t.Run(fmt.Sprint(filepath.Base(path), " ", name), func(t *testing.T) { goOnFrom(t, path, name, contents) })
		}
	}
}

func goOnFrom(t *testing.T, fixture, name string, contents replication.Contents) {
	ctx, dir, to, work := t.Context(), t.TempDir(), newDatabase(t), new(watchdog.Work)
	archive, err := zip.OpenReader(fixture)
	require.NoError(t, err)
	defer archive.Close()
	require.NoError(t, os.CopyFS(dir, archive))
	to.Output(t, "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file="+filepath.Join(dir, name+".sql"))
	history, err := journal.Open(journal.Options{Dir: filepath.Join(dir, "journal"), MaxSize: 1 << 30, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer history.Close()
	target, err := to.OpenEngine(false, nil).OpenTarget(ctx)
	require.NoError(t, err)
	defer target.Close()

	holding, err := target.Recover(ctx, history, work)
	require.NoError(t, err)
	require.Equal(t, contents, holding.Contents, holding.Detail)
	if contents == replication.Partial {
		holding.Position, err = target.Finish(ctx, history, history.Head().Position, work)
		require.NoError(t, err)
	}
	transactions, err := history.Open(holding.Position)
	require.NoError(t, err)
	defer transactions.Close()
	require.NoError(t, target.Apply(ctx, transactions, func(stream.Position) {}, work))

	require.Equal(t, "199|1393|mended,new|2!|199|201", to.Query(t, `SELECT count(*), sum(n), string_agg(v, ',' ORDER BY k) FILTER (WHERE length(v) < 9),
		(TABLE bag), (TABLE m), (SELECT last_value FROM t_k_seq) FROM t`))
}
