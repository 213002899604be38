package main

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
)

// settle lets the work that follows a copy and a commit end.
const settle = 2 * time.Second

func sqliteIdleCase() benchCase {
	return benchCase{name: "sqlite-idle", about: "processor time while nothing is written", run: func(b *bench) {
		span := b.span(15 * time.Second)
		measure := func(p *sqlitePair) []figure {
			// An application is connected, and the WAL is not empty.
			require.NoError(p.t, p.source.Write(p.t.Context(), 1))
			p.awaitAnswer("SELECT n FROM newest", 1)
			time.Sleep(settle)

			sender, receiver, began := p.sender.CPUTime(), p.receiver.CPUTime(), time.Now()
			time.Sleep(span)
			percent := func(used time.Duration) float64 { return 100 * used.Seconds() / time.Since(began).Seconds() }
			return []figure{
				{"sender, % of a core", percent(p.sender.CPUTime() - sender)},
				{"receiver, % of a core", percent(p.receiver.CPUTime() - receiver)},
			}
		}
		template := b.filled(sqliteOrders(), b.sizes(smallDatabase)[0])
		b.compare(fmt.Sprintf("idle for %s", span), 3,
			replagent().contender(template, network{}, measure),
			litestream(b, quickPoll).contender(template, network{}, measure))
	}}
}
