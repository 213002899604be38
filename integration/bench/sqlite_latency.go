package main

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/require"
)

func sqliteLatencyCase() benchCase {
	return benchCase{name: "sqlite-latency", about: "from a commit to a reader seeing it on the replica", run: func(b *bench) {
		span := b.span(10 * time.Second)
		measure := func(p *sqlitePair) []figure { return measureLatency(p, span) }
		template := filled(b, b.sizes(smallDatabase)[0])
		b.compare(fmt.Sprintf("one commit at a time for %s", span), 3,
			replagent().contender(template, measure),
			litestream(b, quickPoll).contender(template, measure))
	}}
}

func measureLatency(p *sqlitePair, span time.Duration) []figure {
	writer := p.source.Open("busy_timeout(10000)", "synchronous(normal)")
	commitNumber(p, writer, 1)
	p.awaitAnswer("SELECT n FROM newest", 1)
	reader := p.replica.Open("busy_timeout(0)")

	// Random gaps keep the commits from falling into step with a poll.
	gaps := rand.New(rand.NewPCG(1, 2))
	var latencies []float64
	for n, end := 2, time.Now().Add(span); len(latencies) == 0 || time.Now().Before(end); n++ {
		time.Sleep(time.Duration(gaps.Int64N(int64(2 * quickPoll))))
		commitNumber(p, writer, n)
		committed := time.Now()
		spinUntil(p.t, "a commit to be visible", func() bool {
			var seen int
			return reader.QueryRowContext(p.t.Context(), "SELECT n FROM newest").Scan(&seen) == nil && seen == n
		})
		latencies = append(latencies, milliseconds(time.Since(committed)))
	}
	return []figure{
		{"p50, ms", median(latencies)},
		{"p99, ms", quantile(latencies, 0.99)},
		{"commits", float64(len(latencies))},
	}
}

// commitNumber also sets user_version, since Litestream tells an open reader of
// a change only when it includes page 1.
func commitNumber(p *sqlitePair, writer *sql.DB, n int) {
	_, err := writer.ExecContext(p.t.Context(), fmt.Sprintf(`BEGIN IMMEDIATE;
		INSERT INTO writes VALUES (%[1]d, randomblob(100)); UPDATE newest SET n = %[1]d; PRAGMA user_version = %[1]d;
		COMMIT`, n))
	require.NoError(p.t, err)
}
