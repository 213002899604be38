package enginetest

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"log/slog"
	"maps"
	"sync"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Step names a call to the Memory engine.
type Step string

// The steps that a Hook sees.
const (
	StepCapture Step = "capture"
	StepPlan    Step = "plan"
	StepRead    Step = "read"
	StepEnd     Step = "end"
	StepRecover Step = "recover"
	StepBegin   Step = "begin"
	StepWrite   Step = "write"
	StepCommit  Step = "commit"
	StepFinish  Step = "finish"
	StepApply   Step = "apply"
	StepPing    Step = "ping"
	StepFence   Step = "fence"
	StepPromote Step = "promote"
	StepFreeze  Step = "freeze"
	// StepStored follows each change to a standby, so its failure leaves the change in doubt.
	StepStored Step = "stored"
	// StepOpen begins either side. Its failure may end the node.
	StepOpen Step = "open"
)

// Steps lists every Step whose failure is tried again.
func Steps() []Step {
	return []Step{
		StepCapture, StepPlan, StepRead, StepEnd, StepRecover, StepBegin, StepWrite, StepCommit, StepFinish, StepApply,
		StepPing, StepFence, StepPromote, StepFreeze, StepStored,
	}
}

// Hook runs before a step, and can slow it, hang it or fail it.
type Hook func(ctx context.Context, work *watchdog.Work) error

// Memory is a database in memory and its engine. All of it survives a restart
// of its node.
type Memory struct {
	// These are set before it is used.

	// ChunkSize is what a chunk of a copy holds, or one row if that is more.
	ChunkSize int
	// Lazy makes it like SQLite and unlike PostgreSQL: a commit is offered to
	// standbys before the journal is synced, and never waits for a majority.
	Lazy bool
	// Shown is given each state that readers can see, and whether a Commit made it.
	// It must neither keep the rows nor call the database.
	Shown func(rows Rows, committed bool)

	changed wake.Signal

	mu    sync.Mutex
	rows  Rows
	hooks map[Step]Hook
	// On a primary: the transactions committed, and how many are in the journal.
	log      []Rows
	captured int
	// reached has that count for each position, and is nil before the first capture.
	reached map[stream.Position]int
	journal stream.History
	quorum  replication.Quorum
	// tenure names this spell as a primary, whose copies no other may go on with.
	tenure string
	fenced bool
	fences int
	// On a standby.
	holding replication.Holding
	staged  Rows
	aside   []replication.SetAside
}

var (
	_ Database             = (*Memory)(nil)
	_ replication.Switcher = (*Memory)(nil)
)

// NewMemory returns an empty database.
func NewMemory() *Memory {
	return &Memory{ChunkSize: copy.ChunkSize, Shown: func(Rows, bool) {}, rows: Rows{}, hooks: map[Step]Hook{}, tenure: rand.Text()}
}

// On sets the hook of a step, or with nil removes it.
func (m *Memory) On(step Step, hook Hook) { m.change(func() { m.hooks[step] = hook }) }

func (m *Memory) before(ctx context.Context, step Step, work *watchdog.Work) error {
	m.mu.Lock()
	hook := m.hooks[step]
	m.mu.Unlock()
	if hook == nil {
		return nil
	}
	return hook(ctx, work)
}

func (m *Memory) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *Memory) change(f func()) {
	m.locked(f)
	m.changed.Notify()
}

// OpenEngine implements Database.
func (m *Memory) OpenEngine(bool, *slog.Logger) Engine { return m }

// OpenSource implements replication.Engine.
func (m *Memory) OpenSource(ctx context.Context, _ stream.ClusterID) (replication.Source, error) {
	return m, m.before(ctx, StepOpen, nil)
}

// OpenTarget implements replication.Engine.
func (m *Memory) OpenTarget(ctx context.Context) (replication.Target, error) {
	return m, m.before(ctx, StepOpen, nil)
}

// Close ends one run of the engine.
func (m *Memory) Close() error {
	m.change(func() { m.journal = nil })
	return nil
}

// Create implements Database.
func (m *Memory) Create(context.Context) error { return nil }

// Commit implements Database. On a replica it is a foreign write.
func (m *Memory) Commit(ctx context.Context, rows Rows) (err error) {
	var count int
	m.change(func() {
		if m.fenced {
			err = errFenced
			return
		}
		m.rows.merge(rows)
		m.Shown(m.rows, true)
		m.log = append(m.log, rows)
		count = len(m.log)
		if m.holding.Contents == replication.Replica {
			m.holding.Contents = replication.Diverged
		}
	})
	if err != nil {
		return err
	}
	return m.awaitMajority(ctx, count)
}

// Rows implements Database.
func (m *Memory) Rows(context.Context) (rows Rows, _ error) {
	m.locked(func() { rows = maps.Clone(m.rows) })
	return rows, nil
}

func (r Rows) merge(changes Rows) {
	for key, value := range changes {
		if r[key] = value; value == nil {
			delete(r, key)
		}
	}
}

// appendRow encodes a row: its key, its length or -1 for a deletion, its value.
func appendRow(dst []byte, key int64, value []byte) []byte {
	size := int64(len(value))
	if value == nil {
		size = -1
	}
	return append(binary.AppendVarint(binary.AppendVarint(dst, key), size), value...)
}

func parseRows(data []byte) (Rows, error) {
	rows := Rows{}
	for len(data) > 0 {
		key, n := binary.Varint(data)
		size, m := binary.Varint(data[max(n, 0):])
		if n <= 0 || m <= 0 || size > int64(len(data)-n-m) {
			return nil, errors.New("a row is cut short")
		}
		if data, rows[key] = data[n+m:], nil; size >= 0 {
			data, rows[key] = data[size:], append([]byte{}, data[:size]...)
		}
	}
	return rows, nil
}

// memoryParts is how many parts the rows are dealt into.
const memoryParts = 2

func partOf(key int64) int { return int(key & (memoryParts - 1)) }
