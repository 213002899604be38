package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/cluster"
	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

func postgresMajorityCases() []benchCase {
	return []benchCase{
		{name: "postgres-majority", about: "pgbench's commits, each waiting for another node's disk", run: func(b *bench) {
			shape := pgbenchShape(400_000)
			for _, rows := range b.counts(shape.rows, shape.rowBytes) {
				// Pgbench takes a branch for 100,000 accounts.
				compareMajority(b, withRows(shape.fill, max(rows, 100_000))+"VACUUM ANALYZE;", "")
			}
		}},
		{name: "postgres-majority-insert", about: "single-row commits, each waiting for another node's disk", run: func(b *bench) {
			compareMajority(b, writesTable, "INSERT INTO writes DEFAULT VALUES")
		}},
	}
}

// compareMajority runs a pgbench script, or its default one.
func compareMajority(b *bench, schema, script string) {
	span := b.span(5 * time.Second)
	measure := func(t harness.T, source, replica pgtest.Database, agents ...*harness.Agent) (figures []figure) {
		parties := func() []party {
			return append([]party{serverParty(t, "source", source.Server), serverParty(t, "replica", replica.Server)}, agentParties(agents...)...)
		}
		flushWrites(t)
		_, used := metered(t, parties, func() {
			for _, clients := range []int{1, 8} {
				figures = append(figures, figure{fmt.Sprintf("commits a second, %d at once", clients), pgbenchRate(t, source, script, clients, span)})
			}
		})
		digests := fmt.Sprint(source.Digests(t))
		harness.Until(t, "the replica to equal the source", func() bool { return fmt.Sprint(replica.Digests(t)) == digests })
		return append(figures, used...)
	}
	b.compare(fmt.Sprintf("PostgreSQL %d, %s each", pgtest.Find(b, 0).Version, span), 3,
		contender{name: "replagent, with a witness", measure: func(t harness.T) []figure {
			all := replagentHosts(t, cluster.Auto(), schema, 0, 0, witness)
			return measure(t, all[0].db, all[1].db, all[0].agent, all[1].agent)
		}},
		contender{name: "built-in, synchronous", measure: func(t harness.T) []figure {
			source, replica := durableDatabase(t, 0), durableDatabase(t, 0)
			source.Script(t, schema)
			dump := source.SchemaDump(t)
			source.Exec(t, publish)
			subscribe(t, source.URL(), replica, dump)
			replica.Exec(t, "ALTER SUBSCRIPTION "+replica.Name+" SET (synchronous_commit = local)")
			source.Script(t, "ALTER SYSTEM SET synchronous_standby_names = "+replica.Name+"; SELECT pg_reload_conf();")
			harness.Until(t, "a synchronous standby", func() bool { return source.Query(t, "SELECT sync_state FROM pg_stat_replication") == "sync" })
			return measure(t, source, replica)
		}})
}

func pgbenchRate(t harness.T, db pgtest.Database, script string, clients int, span time.Duration) float64 {
	cmd := db.Command(t.Context(), "pgbench", "--no-vacuum", "--protocol=prepared",
		fmt.Sprint("--client=", clients), fmt.Sprint("--time=", max(1, int(span.Seconds()))))
	if script != "" {
		cmd.Args, cmd.Stdin = append(cmd.Args, "--file=-"), strings.NewReader(script)
	}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
	tps, err := strconv.ParseFloat(string(regexp.MustCompile(`tps = ([\d.]+)`).FindSubmatch(out)[1]), 64)
	require.NoError(t, err)
	return tps
}
