package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/cluster"
	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

func postgresFailoverCase() benchCase {
	return benchCase{name: "postgres-failover", about: "from freezing the primary's host to the first write on another", run: func(b *bench) {
		// Debian's Patroni knows no newer server.
		const version = pgtest.OldestVersion
		// The freeze falls anywhere in a contender's cycle of heartbeats.
		measure := func(t harness.T, all hosts, cycle time.Duration) []figure {
			require.NoError(t, all.client(t).write(t.Context()))
			time.Sleep(rand.N(cycle))
			began := time.Now()
			all[0].freeze()
			ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
			defer cancel()
			require.NoError(t, all[1:].client(t).write(ctx))
			return []figure{{"first write after, s", time.Since(began).Seconds()}}
		}
		contenders := []contender{{name: "replagent", measure: func(t harness.T) []figure {
			return measure(t, replagentHosts(t, cluster.Auto(), writesTable, version, version, version), time.Second)
		}}}
		if name, installed := patroniName(b); installed {
			contenders = append(contenders, contender{name: name, measure: func(t harness.T) []figure {
				return measure(t, patroniHosts(t, version, 3, writesTable), 10*time.Second)
			}})
		}
		b.compare(fmt.Sprintf("PostgreSQL %d, three nodes at their defaults", version), 3, contenders...)
	}}
}

func postgresSwitchoverCase() benchCase {
	return benchCase{name: "postgres-switchover", about: "the longest that a client waits between two commits during a planned switchover", run: func(b *bench) {
		const oldest, newest = pgtest.OldestVersion, pgtest.NewestVersion
		const tables = `SELECT format('CREATE TABLE t%s(id serial PRIMARY KEY, v text)', n) FROM generate_series(1, 200) n \gexec`
		replagent := func(name string, settings harness.Settings, schema string, versions ...int) contender {
			return contender{name: "replagent, " + name, measure: func(t harness.T) []figure {
				all := replagentHosts(t, settings, writesTable+schema, versions...)
				return []figure{{"pause, ms", timePause(t, all, all[1])}, {"pause on the way back, ms", timePause(t, all, all[0])}}
			}}
		}
		contenders := []contender{
			replagent("two nodes", nil, "", oldest, oldest),
			replagent(fmt.Sprint(oldest, " to ", newest), nil, "", oldest, newest),
			replagent("auto with a witness", cluster.Auto(), "", oldest, oldest, witness),
			replagent("200 tables", nil, tables, oldest, oldest),
		}
		if name, installed := patroniName(b); installed {
			contenders = append(contenders, contender{name: name, measure: func(t harness.T) []figure {
				all := patroniHosts(t, oldest, 2, writesTable)
				return []figure{{"pause, ms", timePause(t, all, all[1])}}
			}})
		}
		b.compare(fmt.Sprintf("PostgreSQL %d unless named, one writer", oldest), 3, contenders...)
	}}
}

// timePause switches over under a writer, and returns its longest wait in milliseconds.
func timePause(t harness.T, all hosts, successor host) float64 {
	var (
		writer  = all.client(t)
		commits atomic.Int64
		longest time.Duration
	)
	stop := harness.Background(t, func(ctx context.Context) error {
		for last := time.Now(); writer.write(ctx) == nil; time.Sleep(time.Millisecond) {
			longest, last = max(longest, time.Since(last)), time.Now()
			commits.Add(1)
		}
		return nil
	})
	awaitCommits := func() {
		want := commits.Load() + 100
		harness.Until(t, "commits", func() bool { return commits.Load() >= want })
	}
	awaitCommits()
	successor.promote()
	awaitCommits()
	stop()
	require.Equal(t, "t", successor.db.Query(t, fmt.Sprint("SELECT count(*) >= ", commits.Load(), " FROM writes")))
	return milliseconds(longest)
}
