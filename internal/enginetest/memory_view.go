package enginetest

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/replication/verify"
	"github.com/replagent/replagent/watchdog"
)

// Damage changes rows without the engine noticing.
func (m *Memory) Damage(rows Rows) { m.locked(func() { m.rows.merge(rows) }) }

// Freeze implements verify.Freezer.
func (m *Memory) Freeze(ctx context.Context, work *watchdog.Work) (verify.View, error) {
	if err := m.before(ctx, StepFreeze, work); err != nil {
		return nil, err
	}
	var view memoryView
	err := m.changed.Until(ctx, func() bool {
		m.locked(func() {
			switch {
			case m.holding.Contents == replication.Replica:
				view = memoryView{at: m.holding.Position, rows: maps.Clone(m.rows)}
			case m.journal != nil && m.captured == len(m.log):
				view = memoryView{at: m.journal.Head().Position, rows: maps.Clone(m.rows)}
			}
		})
		return !view.at.IsZero()
	})
	return view, err
}

type memoryView struct {
	at   stream.Position
	rows Rows
}

func (v memoryView) Position() stream.Position { return v.at }
func (v memoryView) Close() error              { return nil }

func (v memoryView) Subjects(context.Context) ([]verify.Subject, error) {
	return []verify.Subject{{Name: "rows", Items: int64(len(v.rows))}}, nil
}

func (v memoryView) Sums(_ context.Context, _ string, n int, _ *watchdog.Work) ([]uint64, error) {
	sums := make([]uint64, n)
	for key, value := range v.rows {
		sums[uint64(key)%uint64(n)] += xxh3.HashSeed(value, uint64(key))
	}
	return sums, nil
}

func (v memoryView) Items(_ context.Context, _ string, n int, buckets []int, yield func(verify.Item) error, _ *watchdog.Work) error {
	for key, value := range v.rows {
		if slices.Contains(buckets, int(uint64(key)%uint64(n))) {
			if err := yield(verify.Item{Key: strconv.FormatInt(key, 10), Hash: xxh3.HashSeed(value, uint64(key))}); err != nil {
				return err
			}
		}
	}
	return nil
}
