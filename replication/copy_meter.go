package replication

import (
	"time"

	"github.com/replagent/replagent/copy"
)

// copyMeter keeps the sums of a cursor, so that a plan of many parts need not
// be added up at each commit.
type copyMeter struct {
	done, total   int64
	parts, inPlan int
	// The rate is measured from the start of the present load.
	since    time.Time
	doneThen int64
}

func (m *copyMeter) track(cursor copy.Cursor) {
	*m = copyMeter{inPlan: len(cursor.Parts)}
	m.done, m.total = cursor.Bytes()
	for _, p := range cursor.Parts {
		if p.Done {
			m.parts++
		}
	}
}

func (m *copyMeter) start(now time.Time) { m.since, m.doneThen = now, m.done }

func (m *copyMeter) move(cursor copy.Cursor, part int, reached copy.Progress) {
	before, estimate := cursor.Parts[part], cursor.Plan.Parts[part].Size
	m.done += reached.Bytes - before.Bytes
	m.total += reached.Total(estimate) - before.Total(estimate)
	if reached.Done {
		m.parts++
	}
}

func (m *copyMeter) complete() bool { return m.parts == m.inPlan }

func (m *copyMeter) status(now time.Time) CopyStatus {
	status := CopyStatus{DoneBytes: m.done, TotalBytes: m.total}
	if elapsed := now.Sub(m.since).Seconds(); !m.complete() && !m.since.IsZero() && m.done > m.doneThen && elapsed > 0 {
		status.BytesPerSecond = float64(m.done-m.doneThen) / elapsed
		status.ETASeconds = float64(m.total-m.done) / status.BytesPerSecond
	}
	return status
}
