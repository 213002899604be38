package postgres_test

import (
	"testing"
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
