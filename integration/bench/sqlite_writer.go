package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
)

const (
	lagInterval = 100 * time.Millisecond
	newestEvent = "SELECT at FROM events ORDER BY id DESC LIMIT 1"
)

func sqliteWriterCase() benchCase {
	return benchCase{name: "sqlite-writer", about: "what replication costs an application that commits flat out", run: func(b *bench) {
		span := b.span(4 * time.Second)
		template := clone(b, b.filled(sqliteOrders(), b.sizes(smallDatabase)[0]))
		template.Shell("CREATE TABLE events (id INTEGER PRIMARY KEY, at INTEGER NOT NULL, body BLOB NOT NULL);")
		measure := func(p *sqlitePair) (figures []figure) {
			_, used := p.metered(func() { figures = measureWriterAndLag(p, span) })
			return append(figures, used...)
		}
		b.compare(fmt.Sprintf("one row a commit, with no busy timeout, for %s", span), 5,
			contender{name: "no replication", measure: func(t harness.T) []figure {
				var figures []figure
				db := clone(t, template)
				_, used := metered(t, func() []party { return nil }, func() { figures, _ = writeFlatOut(t, db, span) })
				return append(figures, used...)
			}},
			replagent().contender(template, network{}, measure),
			litestream(b, defaultPoll).contender(template, network{}, measure))
	}}
}

func measureWriterAndLag(p *sqlitePair, span time.Duration) []figure {
	began := time.Now()
	var lags []float64
	stop := harness.Background(p.t, func(ctx context.Context) error {
		newest := began
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(lagInterval):
			}
			if at, err := p.ask(newestEvent); err == nil {
				newest = time.Unix(0, at)
			}
			lags = append(lags, milliseconds(time.Since(newest)))
		}
	})
	figures, last := writeFlatOut(p.t, p.source, span)
	stop()
	p.awaitAnswer(newestEvent, last.UnixNano())
	caughtUp := time.Since(last)
	require.NotEmpty(p.t, lags, "the span is shorter than %s", lagInterval)
	return append(figures,
		figure{"median lag, ms", median(lags)},
		figure{"worst lag, ms", quantile(lags, 1)},
		figure{"last commit visible after, ms", milliseconds(caughtUp)})
}

// writeFlatOut also returns the time in the last row that it committed.
func writeFlatOut(t harness.T, db *sqlitedb.DB, span time.Duration) (figures []figure, last time.Time) {
	// A context that can end would cost the driver a goroutine for each statement.
	ctx := context.Background()
	conn := db.Open("busy_timeout(10000)", "synchronous(normal)")
	insert, err := conn.PrepareContext(ctx, "INSERT INTO events (at, body) VALUES (?, randomblob(100))")
	require.NoError(t, err)
	defer insert.Close()
	_, err = conn.ExecContext(ctx, "PRAGMA busy_timeout = 0")
	require.NoError(t, err)

	var commits, refusals float64
	began := time.Now()
	for now := began; now.Sub(began) < span; now = time.Now() {
		_, err := insert.ExecContext(ctx, now.UnixNano())
		if failure, ok := errors.AsType[*sqlite.Error](err); ok && failure.Code()&0xff == sqlite3.SQLITE_BUSY {
			refusals++
			continue
		}
		require.NoError(t, err)
		commits, last = commits+1, now
	}
	rate := commits / time.Since(began).Seconds()
	wal, err := os.Stat(db.Path + "-wal")
	require.NoError(t, err)
	return []figure{{"commits a second", rate}, {"SQLITE_BUSY", refusals}, {"WAL at the end, MB", megabytes(wal.Size())}}, last
}
