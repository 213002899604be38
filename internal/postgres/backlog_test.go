package postgres_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/replication/stream"
)

func TestLargeBacklogArrivesExactlyOnce(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]string{"by a query": "-1", "by the walsender where the query fails": "'1MB'"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// A row that came twice would show in a table with no key.
			b := replica(t, "CREATE TABLE bag (v text)")
			b.from.Exec(t, "ALTER DATABASE "+b.from.Name+" SET temp_file_limit = "+limit)
			b.requireSame()
			b.stop()
			open := b.from.Connect(t)
			open.Run(t, "BEGIN; INSERT INTO bag VALUES ('begun before the backlog and ended after it')")
			b.from.Exec(t, "INSERT INTO bag SELECT repeat('v', 1000) FROM generate_series(1, 5000)")
			b.from.Exec(t, "SELECT pg_logical_emit_message(false, 'filler', repeat('x', 17 << 20))")
			b.from.Exec(t, "INSERT INTO bag VALUES ('last of the backlog')")

			b.startSource()
			b.requireSame()
			open.Run(t, "COMMIT")
			b.requireSame()
			b.restartSource()
			b.requireSame()
			// Only the query outgrows work_mem.
			until(t, func() bool {
				return b.from.Query(t, "SELECT temp_files > 0 FROM pg_stat_database WHERE datname = current_database()") == "t"
			})
		})
	}
}

// interrupted is a journal that calls a function when capture, having found its slot, first reads it.
type interrupted struct {
	stream.Writer
	interrupt func()
}

func (j interrupted) Open(after stream.Position) (stream.Reader, error) {
	j.interrupt()
	return j.Writer.Open(after)
}

func TestSlotThatRewindsAsCaptureStartsRepeatsNothing(t *testing.T) {
	t.Parallel()
	from := databaseOf(t, pgtest.Start(t, pgtest.Options{}).CreateDatabase(t))
	from.Exec(t, "CREATE TABLE bag (v text)")
	b := newRig(t, from, newDatabase(t))
	require.True(t, b.send(never))
	from.Exec(t, "INSERT INTO bag VALUES ('once')")
	written := from.Query(t, "SELECT pg_current_wal_lsn()")
	b.requireSame()
	// This is confirmed in the server's memory only, and a crash takes it back.
	until(t, func() bool {
		return from.Query(t, "SELECT confirmed_flush_lsn >= '"+written+"' FROM pg_replication_slots") == "t"
	})
	b.stop()
	from.Exec(t, "SELECT pg_logical_emit_message(true, 'filler', repeat('x', 17 << 20)); INSERT INTO bag VALUES ('later')")

	source, err := from.OpenEngine(false, nil).OpenSource(t.Context(), "test")
	require.NoError(t, err)
	crash := sync.OnceFunc(func() {
		from.Server.Crash(t)
		from.Server.Start(t)
	})
	require.Error(t, source.Capture(t.Context(), interrupted{b.journal, crash}, func() {}, &b.work))
	require.NoError(t, errors.Join(source.Close(), b.journal.Abort()))

	b.startSource()
	b.requireSame()
}
