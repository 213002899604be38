package replication

import (
	"cmp"
	"slices"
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
	// firsts has each part's first commit in the present load.
	firsts map[int]firstCommit
}

type firstCommit struct {
	at    time.Time
	bytes int64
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

func (m *copyMeter) start(now time.Time) {
	m.since, m.doneThen, m.firsts = now, m.done, map[int]firstCommit{}
}

func (m *copyMeter) move(cursor copy.Cursor, part int, reached copy.Progress) {
	before, estimate := cursor.Parts[part], cursor.Plan.Parts[part].Size
	m.done += reached.Bytes - before.Bytes
	m.total += reached.Total(estimate) - before.Total(estimate)
	if reached.Done {
		m.parts++
	}
	if _, ok := m.firsts[part]; !ok {
		m.firsts[part] = firstCommit{at: time.Now(), bytes: reached.Bytes}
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

// maxTables bounds the tables that status lists.
const maxTables = 20

// tables sums the cursor by the names of its parts.
func (r *replica) tables(now time.Time) []TableStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	cursor := r.view.holding.Cursor
	var tables []TableStatus
	index, unfinished := map[string]int{}, map[string]bool{}
	for i, progress := range cursor.Parts {
		part := cursor.Plan.Parts[i]
		if _, ok := index[part.Name]; !ok {
			index[part.Name], tables = len(tables), append(tables, TableStatus{Name: part.Name})
		}
		table := &tables[index[part.Name]]
		table.DoneBytes += progress.Bytes
		table.TotalBytes += progress.Total(part.Size)
		unfinished[part.Name] = unfinished[part.Name] || !progress.Done
		if first, ok := r.view.copy.firsts[i]; ok && !progress.Done && now.After(first.at) {
			table.BytesPerSecond += float64(progress.Bytes-first.bytes) / now.Sub(first.at).Seconds()
		}
		if table.BytesPerSecond > 0 {
			table.ETASeconds = float64(table.TotalBytes-table.DoneBytes) / table.BytesPerSecond
		}
	}
	tables = slices.DeleteFunc(tables, func(t TableStatus) bool { return !unfinished[t.Name] })
	slices.SortStableFunc(tables, func(a, b TableStatus) int { return cmp.Compare(b.DoneBytes, a.DoneBytes) })
	return tables[:min(len(tables), maxTables)]
}
