package capture

import (
	"context"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/replagent/replagent/internal/postgres/majority"
	"github.com/replagent/replagent/internal/wake"
)

// Unless commits wait for them, reports are at least reportGap apart: each wakes the walsender.
const reportPeriod, reportGap = time.Second, 20 * time.Millisecond

// report tells the server how far the journal is, whatever holds the reading up.
// Where commits wait for a majority, this is what acknowledges them.
func (w *walsender) report(ctx context.Context, a *appender) error {
	tick := time.NewTicker(reportPeriod)
	defer tick.Stop()
	var (
		queue = majority.Queue{Gate: a.opts.Gate}
		told  pglogrepl.LSN
		ping  bool
	)
	for {
		// Read in this order, the head is at or past the commits that confirmed covers.
		confirmed := pglogrepl.LSN(a.confirmed.Load())
		queue.Add(confirmed, a.journal.Head().Position.Offset)
		allowed, ruled, moved := queue.Allowed()
		if a.asked.Swap(false) || ping || allowed != told {
			// The flush and apply positions default to this one.
			status := pglogrepl.StandbyStatusUpdate{WALWritePosition: allowed, ReplyRequested: ping}
			if pglogrepl.SendStandbyStatusUpdate(ctx, w.conn, status) != nil {
				return nil // the read fails too, and knows the server's reason
			}
			if !a.opts.Gate.Required() {
				_ = wake.After(ctx, reportGap) // the select sees that ctx has ended
			}
		}
		told, ping = allowed, false
		select {
		case <-a.moved:
		case <-ruled:
		case <-moved:
		case <-tick.C:
			ping = true
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
