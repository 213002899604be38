package enginetest

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Recover implements replication.Target.
func (m *Memory) Recover(ctx context.Context, _ stream.History, work *watchdog.Work) (replication.Holding, error) {
	err := m.before(ctx, StepRecover, work)
	return m.Holding(), err
}

// Holding returns what the database holds as a standby.
func (m *Memory) Holding() (holding replication.Holding) {
	m.locked(func() {
		holding = m.holding
		holding.Cursor = holding.Cursor.Clone()
		if holding.Contents == "" {
			if holding.Contents = replication.Empty; len(m.rows) > 0 {
				holding = replication.Holding{Contents: replication.Foreign, Detail: "it has rows"}
			}
		}
	})
	return holding
}

// Begin implements copy.Target.
func (m *Memory) Begin(ctx context.Context, plan copy.Plan, why copy.Reason, work *watchdog.Work) error {
	if err := m.before(ctx, StepBegin, work); err != nil {
		return err
	}
	m.locked(func() {
		if why != copy.ReasonEmpty && why != copy.ReasonBehind {
			m.aside = append(m.aside, replication.SetAside{Reason: string(why), Time: time.Now()})
		}
		m.holding, m.staged = replication.Holding{Contents: replication.Partial, Cursor: copy.NewCursor(plan)}, Rows{}
	})
	return m.before(ctx, StepStored, work)
}

// SetAside implements replication.Target. It only notes that there was cause.
func (m *Memory) SetAside() (aside []replication.SetAside) {
	m.locked(func() { aside = slices.Clone(m.aside) })
	return aside
}

// Basis implements copy.Target.
func (m *Memory) Basis(context.Context, *watchdog.Work) ([]byte, error) { return nil, nil }

// OpenPart implements copy.Target.
func (m *Memory) OpenPart(ctx context.Context, part int, work *watchdog.Work) (copy.PartWriter, error) {
	before := func(step Step) error { return m.before(ctx, step, work) }
	return &memoryPart{memory: m, part: part, before: before, written: Rows{}}, nil
}

type memoryPart struct {
	memory  *Memory
	part    int
	before  func(Step) error
	written Rows
}

func (p *memoryPart) Write(chunk copy.Chunk) error {
	rows, err := parseRows(chunk.Data)
	maps.Copy(p.written, rows)
	return errors.Join(err, p.before(StepWrite))
}

func (p *memoryPart) Commit(reached copy.Progress) error {
	if err := p.before(StepCommit); err != nil {
		return err
	}
	p.memory.locked(func() {
		p.memory.staged.merge(p.written)
		p.memory.holding.Cursor.Parts[p.part] = reached
	})
	clear(p.written)
	return p.before(StepStored)
}

func (p *memoryPart) Close() error { return nil }

// Finish implements copy.Target.
func (m *Memory) Finish(ctx context.Context, history stream.History, end stream.Position, work *watchdog.Work) (stream.Position, error) {
	if err := m.before(ctx, StepFinish, work); err != nil {
		return end, err
	}
	var rows Rows
	var at stream.Position
	m.locked(func() { rows, at = maps.Clone(m.staged), m.holding.Cursor.Plan.Start })
	transactions, err := history.Open(at)
	if err != nil {
		return end, err
	}
	for err == nil && at != end {
		var changes Rows
		changes, at, err = nextChanges(transactions)
		rows.merge(changes)
	}
	if err == nil {
		m.locked(func() {
			m.rows, m.holding = rows, replication.Holding{Contents: replication.Replica, Position: end}
			m.Shown(m.rows, false)
		})
		err = m.before(ctx, StepStored, work)
	}
	return end, errors.Join(err, transactions.Close())
}

// Apply implements replication.Target.
func (m *Memory) Apply(ctx context.Context, transactions stream.Reader, applied func(stream.Position), work *watchdog.Work) error {
	work.Advance(1) // even with nothing to apply, as PostgreSQL's does
	for {
		var diverged bool
		if m.locked(func() { diverged = m.holding.Contents == replication.Diverged }); diverged {
			return errors.New("someone else wrote to the replica")
		}
		changes, at, err := nextChanges(transactions)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = m.before(ctx, StepApply, work)
		}
		if err != nil {
			return err
		}
		m.locked(func() {
			m.rows.merge(changes)
			m.holding.Position = at
			m.Shown(m.rows, false)
		})
		if err := m.before(ctx, StepStored, work); err != nil {
			return err
		}
		applied(at)
	}
}

func nextChanges(transactions stream.Reader) (Rows, stream.Position, error) {
	commit, err := transactions.Next()
	if err != nil {
		return nil, commit.Position, err
	}
	body, err := io.ReadAll(transactions)
	if err != nil {
		return nil, commit.Position, err
	}
	rows, err := parseRows(body)
	return rows, commit.Position, err
}
