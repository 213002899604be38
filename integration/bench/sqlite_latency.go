package main

import (
	"database/sql"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
)

func sqliteLatencyCase() benchCase {
	return benchCase{name: "sqlite-latency", about: "from a commit to a reader seeing it on the replica", run: func(b *bench) {
		span := b.span(10 * time.Second)
		measure := func(p *sqlitePair) []figure { return measureLatency(p, span) }
		template := b.filled(sqliteOrders(), b.sizes(smallDatabase)[0])
		b.compare(fmt.Sprintf("one commit at a time for %s", span), 3,
			replagent().contender(template, network{}, measure),
			litestream(b, quickPoll).contender(template, network{}, measure))
	}}
}

func measureLatency(p *sqlitePair, span time.Duration) []figure {
	writer := p.source.Open("busy_timeout(10000)", "synchronous(normal)")
	// The reader opens after a first change, at which Litestream alters the file's journal mode.
	commitNumber(p, writer, -1)
	p.awaitAnswer("SELECT n FROM newest", -1)
	reader := p.replica.Open("busy_timeout(0)")

	return timeCommits(span, func(n int) { commitNumber(p, writer, n) }, func(n int) {
		spinUntil(p.t, "a commit to be visible", func() bool {
			var seen int
			return reader.QueryRowContext(p.t.Context(), "SELECT n FROM newest").Scan(&seen) == nil && seen == n
		})
	})
}

// commitNumber also sets user_version, since Litestream tells an open reader of
// a change only when it includes page 1.
func commitNumber(p *sqlitePair, writer *sql.DB, n int) {
	_, err := writer.ExecContext(p.t.Context(), fmt.Sprintf(`BEGIN IMMEDIATE;
		INSERT INTO writes VALUES (%[1]d, randomblob(100)); UPDATE newest SET n = %[1]d; PRAGMA user_version = %[1]d;
		COMMIT`, n))
	require.NoError(p.t, err)
}
