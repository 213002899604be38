package enginetest

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Capture implements replication.Source. A mark counts the transactions so far.
func (m *Memory) Capture(ctx context.Context, journal stream.Writer, started func(), work *watchdog.Work) error {
	m.change(func() {
		head := journal.Head()
		if m.reached == nil {
			m.reached, m.captured = map[stream.Position]int{}, len(m.log)
		} else if count, ok := m.reached[head.Position]; ok {
			m.captured = count // a power loss may have taken the journal's end
		} else if count, n := binary.Uvarint(head.Mark); n > 0 {
			m.captured = int(count) // or brought back a commit that had failed
		}
		m.journal, m.reached[head.Position] = journal, m.captured
	})
	commit := journal.CommitDurably
	if m.Lazy {
		commit = journal.Commit
	}
	started()
	for {
		var pending []Rows
		var upTo int
		err := m.changed.Until(ctx, func() bool {
			m.locked(func() { pending, upTo = m.log[m.captured:], len(m.log) })
			return len(pending) > 0
		})
		if err == nil {
			err = m.before(ctx, StepCapture, work)
		}
		for _, rows := range pending {
			for key, value := range rows {
				if err == nil {
					_, err = journal.Write(appendRow(nil, key, value))
				}
			}
		}
		var at stream.Position
		if err == nil {
			at, err = commit(binary.AppendUvarint(nil, uint64(upTo)))
		}
		if err != nil {
			return err
		}
		m.change(func() { m.captured, m.reached[at] = upTo, upTo })
	}
}

// Flush implements replication.Source.
func (m *Memory) Flush(ctx context.Context) error {
	_, err := m.flushed(ctx)
	return err
}

func (m *Memory) flushed(ctx context.Context) (at stream.Position, err error) {
	var want int
	m.locked(func() { want = len(m.log) })
	err = m.changed.Until(ctx, func() bool {
		m.locked(func() {
			if m.journal != nil && m.captured >= want {
				at = m.journal.Head().Position
			}
		})
		return !at.IsZero()
	})
	return at, err
}

// Plan implements copy.Source.
func (m *Memory) Plan(ctx context.Context, _ string, work *watchdog.Work) (plan copy.Plan, err error) {
	if err := m.before(ctx, StepPlan, work); err != nil {
		return plan, err
	}
	plan = copy.Plan{Parallel: memoryParts, Parts: make([]copy.Part, memoryParts)}
	for i := range plan.Parts {
		plan.Parts[i].Name = fmt.Sprint("part ", i)
	}
	m.locked(func() {
		plan.Meta = []byte(m.tenure)
		for key, value := range m.rows {
			plan.Parts[partOf(key)].Size += int64(len(value))
		}
	})
	plan.Start, err = m.flushed(ctx)
	return plan, err
}

// admit refuses another primary's plan, whose chunks may show commits that this one never had.
func (m *Memory) admit(plan copy.Plan) (err error) {
	m.locked(func() {
		if string(plan.Meta) != m.tenure {
			err = copy.ErrStalePlan
		}
	})
	return err
}

// Read implements copy.Source. A mark is the next key to send.
func (m *Memory) Read(ctx context.Context, req copy.Request, send func([]byte, copy.Progress) error, work *watchdog.Work) error {
	if err := m.admit(req.Cursor.Plan); err != nil {
		return err
	}
	reached, from := req.Cursor.Parts[req.Part], int64(math.MinInt64)
	if reached.Mark != nil {
		from, _ = binary.Varint(reached.Mark)
	}
	rows, _ := m.Rows(ctx)
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(rows)), func(key int64) bool { return key < from || partOf(key) != req.Part })
	for !reached.Done {
		if err := m.before(ctx, StepRead, work); err != nil {
			return err
		}
		var data []byte
		for ; len(keys) > 0 && len(data) < m.ChunkSize; keys = keys[1:] {
			data = appendRow(data, keys[0], rows[keys[0]])
			reached.Mark, reached.Bytes = binary.AppendVarint(nil, keys[0]+1), reached.Bytes+int64(len(rows[keys[0]]))
		}
		reached.Done = len(keys) == 0
		if err := send(data, reached); err != nil {
			return err
		}
	}
	return nil
}

// End implements copy.Source.
func (m *Memory) End(ctx context.Context, cursor copy.Cursor, work *watchdog.Work) (stream.Position, error) {
	if err := cmp.Or(m.before(ctx, StepEnd, work), m.admit(cursor.Plan)); err != nil {
		return stream.Position{}, err
	}
	return m.flushed(ctx)
}
