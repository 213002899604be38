package enginetest

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

var errFenced = errors.New("the database is fenced")

// Fence implements replication.Switcher. It also fails the commits that wait.
func (m *Memory) Fence(ctx context.Context, work *watchdog.Work) error {
	if err := m.before(ctx, StepFence, work); err != nil {
		return err
	}
	m.change(func() { m.fenced, m.fences = true, m.fences+1 })
	return nil
}

// Unfence implements replication.Switcher.
func (m *Memory) Unfence(context.Context) error {
	m.change(func() { m.fenced = false })
	return nil
}

// RequireMajority implements replication.Switcher.
func (m *Memory) RequireMajority(_ context.Context, quorum replication.Quorum) (bool, error) {
	if m.Lazy {
		return false, nil
	}
	m.change(func() { m.quorum = quorum })
	return quorum != nil, nil
}

// awaitMajority returns once the first so many transactions may be acknowledged.
func (m *Memory) awaitMajority(ctx context.Context, count int) error {
	var (
		end    stream.Offset
		fences = -1
	)
	for {
		changed := m.changed.Next()
		var quorum replication.Quorum
		var fenced bool
		m.locked(func() {
			if fences < 0 {
				fences = m.fences
			}
			quorum, fenced = m.quorum, m.fenced || m.fences != fences
			if end == 0 && m.journal != nil && m.captured >= count {
				end = m.journal.Head().Position.Offset
			}
		})
		if fenced {
			return errFenced
		}
		if quorum == nil {
			return nil
		}
		moved := quorum.Moved()
		if end > 0 && quorum.Held() >= end {
			return nil
		}
		select {
		case <-changed:
		case <-moved:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Ping implements replication.Switcher.
func (m *Memory) Ping(ctx context.Context) error { return m.before(ctx, StepPing, nil) }

// Promote implements replication.Switcher.
func (m *Memory) Promote(ctx context.Context, _ stream.ClusterID, history stream.History, work *watchdog.Work) error {
	if err := m.before(ctx, StepPromote, work); err != nil {
		return err
	}
	m.change(func() {
		m.holding, m.log, m.captured, m.tenure = replication.Holding{}, nil, 0, rand.Text()
		m.reached = map[stream.Position]int{history.Head().Position: 0}
	})
	return nil
}

// Demote implements replication.Switcher.
func (m *Memory) Demote(_ context.Context, history stream.History, _ *watchdog.Work) error {
	if err := history.Sync(); err != nil {
		return err
	}
	m.change(func() {
		m.quorum, m.holding = nil, replication.Holding{Contents: replication.Replica, Position: history.Head().Position}
		if count, ok := m.reached[m.holding.Position]; !ok || count < len(m.log) {
			m.holding.Contents = replication.Diverged
		}
	})
	return nil
}
