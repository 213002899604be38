package postgres_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

func readSample(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(harness.Sample(t, name))
	require.NoError(t, err)
	return string(text)
}

// load commits transactions in the background.
type load struct {
	t       *testing.T
	commits atomic.Int64
	stop    func()
}

// startLoad runs sql again and again, with :n replaced by 1, 2 and so on.
func startLoad(t *testing.T, db pgtest.Database, sql string) *load {
	t.Helper()
	l, session := &load{t: t}, db.Connect(t)
	l.stop = harness.Background(t, func(ctx context.Context) error {
		ticks := time.NewTicker(5 * time.Millisecond)
		defer ticks.Stop()
		for ctx.Err() == nil {
			// A cancelled transaction could still commit after the test has compared.
			_, err := session.Try(context.WithoutCancel(ctx), strings.ReplaceAll(sql, ":n", fmt.Sprint(l.commits.Load()+1)))
			if err != nil {
				return err
			}
			l.commits.Add(1)
			<-ticks.C
		}
		return nil
	})
	return l
}

// await waits for so many more commits.
func (l *load) await(commits int64) {
	l.t.Helper()
	goal := l.commits.Load() + commits
	harness.Until(l.t, "the load to commit", func() bool { return l.commits.Load() >= goal })
}

// replicateUnder keeps a load running before, during and after the copy.
func (p *pair) replicateUnder(sql string) {
	p.t.Helper()
	writes := startLoad(p.t, p.source, sql)
	writes.await(10)
	p.start()
	p.standby.CatchUp()
	writes.await(100)
	writes.stop()
	p.requireSame()
	p.requireOneCopy()
}

func TestPagilaArrivesWholeUnderWrites(t *testing.T) {
	t.Parallel()
	schema, data := readSample(t, "pagila/pagila-schema.sql"), readSample(t, "pagila/pagila-data.sql")
	p := newPair(t)
	p.source.Script(t, schema+data+"REFRESH MATERIALIZED VIEW public.rental_by_category;")
	p.replicateUnder(`
		WITH r AS (
			INSERT INTO rental (rental_date, inventory_id, customer_id, staff_id)
			VALUES (clock_timestamp(), 1 + :n % 4000, 1 + :n % 500, 1) RETURNING rental_id, customer_id)
		INSERT INTO payment (customer_id, staff_id, rental_id, amount, payment_date)
		SELECT customer_id, 1, rental_id, 2.99, '2022-02-01'::timestamptz + :n % 150 * interval '1 day' FROM r;
		UPDATE film SET description = description || '.', special_features = '{Trailers}', rating = 'PG' WHERE film_id = 1 + :n * 7 % 1000;
		UPDATE actor SET actor_id = actor_id + 1000 WHERE actor_id = :n;
		UPDATE payment SET payment_date = '2022-07-15' WHERE payment_id = 16050 + :n * 3;
		DELETE FROM payment WHERE payment_id = 16051 + :n * 3;`)
	require.Equal(t, "16", p.target.Query(t, "SELECT count(*) FROM rental_by_category"), "rows of the materialized view")
	require.Equal(t, "t", p.target.Query(t, "SELECT count(*) > 0 FROM pg_stats WHERE tablename = 'rental'"), "analyzed")
}

func TestChinookArrivesWholeUnderWrites(t *testing.T) {
	t.Parallel()
	_, script, found := strings.Cut(readSample(t, "chinook/Chinook_PostgreSql.sql"), `\c chinook;`)
	require.True(t, found)
	p := newPair(t)
	p.source.Script(t, script)
	p.replicateUnder(`
		INSERT INTO invoice (invoice_id, customer_id, invoice_date, billing_city, total) VALUES (1000 + :n, 1 + :n % 59, now(), 'São Paulo', 0.99);
		INSERT INTO invoice_line VALUES (10000 + :n, 1000 + :n, 1 + :n % 3503, 0.99, 1);
		UPDATE track SET unit_price = unit_price + 0.01, composer = NULL WHERE track_id = 1 + :n * 31 % 3503;
		UPDATE invoice_line SET invoice_line_id = -invoice_line_id WHERE invoice_line_id = :n;
		DELETE FROM playlist_track WHERE track_id = :n;`)
}

// balanced is pgbench's invariant: each transaction adds one amount to all four tables.
const balanced = `SELECT count(DISTINCT total), (SELECT count(*) FROM pgbench_history) FROM (VALUES
	((SELECT sum(abalance) FROM pgbench_accounts)), ((SELECT sum(tbalance) FROM pgbench_tellers)),
	((SELECT sum(bbalance) FROM pgbench_branches)), ((SELECT coalesce(sum(delta), 0) FROM pgbench_history))) sums(total)`

func TestEveryReadOfAReadyStandbyBalances(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.source.Output(t, "pgbench", "--initialize", "--quiet", "--foreign-keys")
	pgbench := harness.Spawn(t, p.source.Command(context.Background(),
		"pgbench", "--no-vacuum", "--client=4", "--rate=400", "--time=600"))
	awaitRows(t, p.source, "SELECT count(*) > 0 FROM pgbench_history", "t")
	p.start()
	p.standby.AwaitReady()

	reader := p.target.Connect(t)
	readStates := func() {
		states := map[string]bool{}
		harness.Until(t, "the standby to pass through many states", func() bool {
			state := reader.Run(t, balanced)
			require.True(t, strings.HasPrefix(state, "1|"), "distinct sums and transactions: %s", state)
			states[state] = true
			return len(states) >= 8
		})
	}
	for _, disturb := range []func(){p.link.Cut, func() { restart(p.standby) }, func() { restart(p.primary) }} {
		readStates()
		disturb()
	}
	readStates()

	pgbench.Kill()
	awaitRows(t, p.source, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench' AND datname = current_database()", "0")
	p.requireSame()
	p.requireOneCopy()
}
