package replication_test

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/disk/disktest"
	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/internal/journal"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
)

// Rows under simKeys come and go. Each transaction also adds a row of its own
// above them, its receipt, which nothing removes.
const simKeys = 32

// model is what the application knows to be true.
type model struct {
	mu sync.Mutex
	// states has a hash of each state that a primary has had.
	states       map[uint64]bool
	receipts     int64
	acknowledged []int64
	// shown is how many receipts the standby of a pair last had.
	shown int

	// copying guards cursor, the last that was seen. It is taken before a database's lock, and mu after.
	copying sync.Mutex
	cursor  copy.Cursor
}

func (m *model) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

// keepWriting writes for as long as the storm lasts. Like a real client, it
// stays with a node once it has found it to be the primary.
func (n *simNode) keepWriting(ctx context.Context) {
	random, found := n.dice("writes to "+n.name), n == n.nodes[0]
	for n.storm.rages() {
		if found = found || n.status().Writable; found {
			n.commit(ctx, random)
		}
		n.checkOnePrimary()
		_ = sleep(ctx, between(random, 10*time.Millisecond, 2*time.Second)) // ctx outlasts the storm
	}
}

func (n *simNode) commit(ctx context.Context, random *rand.Rand) {
	var receipt int64
	n.model.locked(func() { n.model.receipts++; receipt = simKeys + n.model.receipts })
	rows := enginetest.Rows{receipt: {1}}
	for range random.IntN(4) {
		key, size := random.Int64N(simKeys), random.IntN(100)
		if n.large && key < 3 {
			size = random.IntN(150 << 10)
		}
		if rows[key] = nil; size > 10 {
			rows[key] = make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{byte(receipt), byte(receipt >> 8)}).Read(rows[key])
		}
	}
	ctx, cancel := context.WithTimeout(ctx, simTimeout)
	defer cancel()
	if err := n.db.Commit(ctx, rows); err == nil {
		n.model.locked(func() { n.model.acknowledged = append(n.model.acknowledged, receipt) })
	} else if !n.voting {
		n.t.Errorf("the primary's application was held up: %v", err)
	}
}

// checkShown holds readers of a standby to states that a primary really had.
func (n *simNode) checkShown(rows enginetest.Rows, committed bool) {
	var state uint64
	var receipts int
	for key, value := range rows {
		if state += xxh3.HashSeed(value, uint64(key)); key > simKeys {
			receipts++
		}
	}
	m := &n.model
	m.locked(func() {
		switch {
		case m.states == nil:
			m.states = map[uint64]bool{state: true}
		case committed:
			m.states[state] = true
		case !m.states[state]:
			n.t.Errorf("%s shows a state that no primary had", n.name)
		case !n.voting && receipts < m.shown:
			n.t.Errorf("%s went back from %d commits to %d", n.name, m.shown, receipts)
		default:
			m.shown = receipts
		}
	})
}

func (s *sim) checkOnePrimary() {
	var epochs []stream.Epoch
	// Twice over, since the role can move between two looks at one instant.
	for _, n := range append(s.nodes[:len(s.nodes):len(s.nodes)], s.nodes...) {
		if status := n.status(); status.Writable {
			if len(epochs) > 0 && status.Epoch < epochs[len(epochs)-1] {
				s.t.Errorf("%s takes writes in epoch %d, and another node did in epoch %d", n.name, status.Epoch, epochs[len(epochs)-1])
			}
			epochs = append(epochs, status.Epoch)
		}
	}
}

// keepsHistory reports whether no fault so far excuses a second copy.
func (s *sim) keepsHistory() bool {
	return !s.voting && !s.large && (!s.lazy || !s.storm.had(faultPower, faultSync))
}

// checkCursor holds the standby of a pair to one copy, which only goes forward.
func (n *simNode) checkCursor() {
	m := &n.model
	m.copying.Lock()
	defer m.copying.Unlock()
	now := n.db.Holding().Cursor
	if now.Plan.ID == "" {
		return
	}
	before, _ := m.cursor.Bytes()
	after, _ := now.Bytes()
	if m.cursor.Plan.ID != "" && n.keepsHistory() && (now.Plan.ID != m.cursor.Plan.ID || after < before) {
		n.t.Errorf("the copy went from %d bytes of plan %s to %d of %s", before, m.cursor.Plan.ID, after, now.Plan.ID)
	}
	m.cursor = now
}

// keepsAcknowledged reports whether every acknowledged commit must survive.
func (s *sim) keepsAcknowledged() bool { return !s.voting || !s.lazy }

func (n *simNode) checkHas(receipts []int64, when string) {
	rows := n.rows()
	for _, receipt := range receipts {
		if rows[receipt] == nil && n.keepsAcknowledged() {
			n.t.Errorf("%s lacks the acknowledged commit %d %s", n.name, receipt, when)
			return
		}
	}
}

// keepAsking gives an operator's commands while the storm lasts, and holds
// each answer to what it promises.
func (a *simAgent) keepAsking(node *replication.Node) {
	random := a.dice("commands to " + a.name)
	for a.storm.rages() && sleep(a.ctx, between(random, 100*time.Millisecond, 5*time.Second)) == nil && a.storm.rages() {
		var acknowledged []int64
		a.model.locked(func() { acknowledged = a.model.acknowledged })
		switch command := random.IntN(8); {
		case !a.voting && a.simNode == a.nodes[0]:
			a.waitStandby(node)
		case command == 0:
			if report, err := node.Verify(a.ctx); err == nil && !report.Equal {
				a.t.Errorf("%s raised a false alarm: %+v", a.name, report)
			}
		case command == 1 && a.voting:
			_, err := node.Promote(a.ctx, false)
			a.log.Info("asked to be the primary", "error", err)
		case node.Wait(a.ctx) == nil:
			a.checkHas(acknowledged, "after a wait")
		}
	}
}

// waitStandby checks that what a standby is said to hold would survive a power loss.
func (a *simAgent) waitStandby(node *replication.Node) {
	if node.WaitStandbys(a.ctx, 0) != nil {
		return
	}
	want, standby := node.Head(), a.nodes[1]
	if node.WaitStandbys(a.ctx, 1) != nil || a.crashed.Load() {
		return
	}
	synced, err := syncedHead(standby.disk, simDir)
	// Second, since a copy is begun before the journal makes way for it.
	holding := standby.db.Holding()
	if err != nil || max(synced.Offset, holding.Position.Offset, holding.Cursor.Plan.Start.Offset) < want.Offset {
		a.t.Errorf("the standby acknowledged %s, and has synced %s and applied %s: %v", want, synced, holding.Position, err)
	}
}

// syncedHead returns where a node's journal would end after a power loss.
func syncedHead(d *disktest.Disk, dir string) (stream.Position, error) {
	j, err := journal.Open(journal.Options{
		Dir: filepath.Join(dir, "journal"), Files: d.Synced().Mount(nil), Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return stream.Position{}, err
	}
	return j.Head().Position, j.Close()
}

// checkOutcome looks at a cluster that has come to rest with equal databases.
func (s *sim) checkOutcome(primary *simNode) {
	primary.checkHas(s.model.acknowledged, "in the end")
	if aside := s.nodes[1].db.SetAside(); s.keepsHistory() && len(aside) > 0 {
		s.t.Errorf("the standby set data aside for no reason: %+v", aside)
	}
}
