package postgres_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/postgres"
	"github.com/replagent/replagent/integration/scenario"
	"github.com/replagent/replagent/internal/pgtest"
)

// maxResend is how many times the bytes of an unbroken copy a broken one may take.
const maxResend = 1.15

func TestScenariosOnPostgreSQL(t *testing.T) {
	t.Parallel()
	server := ownServer(t)
	scenario.Run(t, scenario.Engine{
		New: func(t harness.T) scenario.Database { return postgres.NewOrders(t, server) },
		NewIn: func(t harness.T, dir string) scenario.Database {
			db := postgres.NewOrders(t, pgtest.Start(t, pgtest.Options{Parent: dir}))
			// A whole segment of WAL to spare keeps a full disk from ending the server.
			db.Exec(t, "SELECT pg_switch_wal(); SELECT pg_logical_emit_message(true, '', '')")
			return db
		},
		LargeSize: 40e6,
		MaxResend: maxResend,
	})
}

// TestTwoMillionRowsSurviveEveryKindOfBreak paces its writes and its breaks by
// the bytes on the wire, so that it is the same test on any machine.
func TestTwoMillionRowsSurviveEveryKindOfBreak(t *testing.T) {
	t.Parallel()
	const rows, cuts, writes = 2_000_000, 10, 500
	settings := []string{"max_wal_size = 4GB"}
	source, targets := postgres.NewOrders(t, ownServer(t, settings...)), ownServer(t, settings...)
	source.Fill(rows * postgres.BytesPerOrder)
	p := pairOf(t, source.Database, targets.CreateDatabase(t))
	p.primaryOptions.Plain, p.standbyOptions.Plain = true, true
	var written atomic.Int64
	startWrites := func() (stop func()) {
		link, before := p.link, written.Load()
		return harness.Background(t, func(ctx context.Context) error {
			// No copy of these rows takes less than this on the wire.
			const leastBytes = 30 * rows
			for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
				due := before + min(writes, writes*link.Downstream()/leastBytes)
				// A write that the crash interrupts is tried again.
				if written.Load() < due && source.Write(context.WithoutCancel(ctx), int(written.Load())+1) == nil {
					written.Add(1)
				}
			}
			return nil
		})
	}
	finishWrites := func(stop func(), total int64) {
		harness.Until(t, "the writes", func() bool { return written.Load() == total })
		stop()
		p.standby.CatchUp()
	}

	p.start()
	finishWrites(startWrites(), writes)
	unbroken := p.link.Bytes()
	p.standby.Stop()
	targets.Admin().Exec(t, "DROP DATABASE "+p.target.Name+" WITH (FORCE)")

	p.target = targets.CreateDatabase(t)
	p.standbyOptions.DB, p.standbyOptions.Name = p.target.URL(), "broken"
	p.start()
	stop := startWrites()
	breaks := map[int]func(){
		2:  func() { restart(p.standby) },
		5:  func() { restart(p.primary) },
		8:  func() { crash(t, p.target) },
		11: func() { crash(t, p.source) },
	}
	turns := cuts + len(breaks)
	// The link stands still at each mark until the break has happened.
	reached, broken := make(chan struct{}), make(chan struct{})
	p.link.Every(unbroken/int64(turns+2), turns, func() {
		select {
		case reached <- struct{}{}:
		case <-t.Context().Done():
		}
		select {
		case <-broken:
		case <-t.Context().Done():
		}
	})
	for turn := range turns {
		select {
		case <-reached:
		case <-time.After(harness.Patience):
			require.FailNow(t, "the copy stands still", "before break %d: %+v", turn, p.standby.Status())
		}
		if happen := breaks[turn]; happen != nil {
			happen()
			broken <- struct{}{}
		} else {
			broken <- struct{}{}
			p.link.Cut()
		}
	}
	finishWrites(stop, 2*writes)

	p.requireSame()
	p.requireOneCopy()
	ratio := float64(p.link.Bytes()) / float64(unbroken)
	t.Logf("the wire carried %d bytes, %.3f times the %d of an unbroken copy", p.link.Bytes(), ratio, unbroken)
	require.LessOrEqual(t, ratio, maxResend)

	// A replica of this size is too dear to make twice.
	t.Run("RepairOfAHundredRowsSendsLittle", func(t *testing.T) {
		p := *p
		p.t = t
		damaged := p.target.Query(t, `SELECT string_agg(id::text, ',') FROM (SELECT id FROM orders WHERE id % 15013 = 7 ORDER BY id LIMIT 100) chosen`)
		p.tamper("UPDATE orders SET amount = amount + 0.01 WHERE id IN (" + damaged + ")")
		var want []string
		for id := range strings.SplitSeq(damaged, ",") {
			want = append(want, "public.orders "+id+" changed")
		}
		require.Len(t, want, 100)
		before := p.link.Bytes()

		report := p.verify("--repair")

		require.ElementsMatch(t, want, findings(report.Repaired))
		require.True(t, report.Equal)
		share := float64(p.link.Bytes()-before) / float64(unbroken)
		t.Logf("finding and repairing took %.2f%% of the bytes of a copy", 100*share)
		require.Less(t, share, 0.02)
		p.requireSameRows()
	})
}
