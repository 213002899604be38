package postgres_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/postgres"
	"github.com/replagent/replagent/integration/scenario"
	"github.com/replagent/replagent/internal/testrun"
)

// maxResend is how many times the bytes of an unbroken copy a broken one may take.
const maxResend = 1.15

func TestScenariosOnPostgreSQL(t *testing.T) {
	t.Parallel()
	server := ownServer(t)
	scenario.Run(t, scenario.Engine{
		New: func(t harness.T) scenario.Database { return postgres.NewOrders(t, server) },
		NewIn: func(t harness.T, dir string) scenario.Database {
			// A server whose own directory is full may crash, which is for the soak.
			own := ownServer(t)
			return postgres.NewOrders(t, own, own.CreateTablespace(t, dir))
		},
		LargeSize: 40e6,
		MaxResend: maxResend,
	})
}

// TestLargeTableSurvivesEveryKindOfBreak paces its writes and its breaks by
// the bytes on the wire, so that it is the same test on any machine.
func TestLargeTableSurvivesEveryKindOfBreak(t *testing.T) {
	t.Parallel()
	const cuts = 10
	rows := testrun.Size[int64](200_000, 2_000_000)
	writes := rows / 4000
	settings := []string{"max_wal_size = 4GB"}
	source, targets := postgres.NewOrders(t, ownServer(t, settings...)), ownServer(t, settings...)
	source.Fill(rows * postgres.BytesPerOrder)
	p := pairOf(t, source.Database, targets.CreateDatabase(t))
	p.primaryOptions.Plain, p.standbyOptions.Plain = true, true
	p.primaryOptions.Settings, p.standbyOptions.Settings = scenario.GuardsOutOfReach(), scenario.GuardsOutOfReach()
	var written atomic.Int64
	startWrites := func() (stop func()) {
		link, before := p.link, written.Load()
		return harness.Background(t, func(ctx context.Context) error {
			// No copy of these rows takes less than this on the wire.
			leastBytes := 30 * rows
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
	p.prepareStandby()
	scenario.ScaleDown(p.link, unbroken)
	stop := startWrites()
	breaks := map[int]func(){
		2:  func() { scenario.LetCursorCatchUp(t, p.standby); restart(p.standby) },
		5:  func() { restart(p.primary) },
		8:  func() { scenario.LetCursorCatchUp(t, p.standby); crash(t, p.target) },
		11: func() { crash(t, p.source) },
	}
	turns := cuts + len(breaks)
	p.link.HoldDownstream(true)
	p.standby.Start()
	for turn := range turns {
		awaitHold := scenario.HoldAfter(t, p.link, unbroken/int64(turns+2))
		p.link.HoldDownstream(false)
		awaitHold()
		if happen := breaks[turn]; happen != nil {
			happen()
		} else {
			p.link.Cut()
		}
	}
	p.link.HoldDownstream(false)
	finishWrites(stop, 2*writes)

	p.requireSame()
	p.requireOneCopy()
	ratio := float64(p.link.Bytes()) / float64(unbroken)
	t.Logf("the wire carried %d bytes, %.3f times the %d of an unbroken copy", p.link.Bytes(), ratio, unbroken)
	require.LessOrEqual(t, ratio, maxResend)

	// A replica of this size is too dear to make twice.
	t.Run("RepairOfOneRowInTwentyThousandSendsLittle", func(t *testing.T) {
		p := *p
		p.t = t
		count := int(rows / 20_000)
		damaged := p.target.Query(t, fmt.Sprintf(
			`SELECT string_agg(id::text, ',') FROM (SELECT id FROM orders WHERE id %% 15013 = 7 ORDER BY id LIMIT %d) chosen`, count))
		p.tamper("UPDATE orders SET amount = amount + 0.01 WHERE id IN (" + damaged + ")")
		var want []string
		for id := range strings.SplitSeq(damaged, ",") {
			want = append(want, "public.orders "+id+" changed")
		}
		require.Len(t, want, count)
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
