package replication_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/disk/disktest"
	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/watchdog"
)

const simDir = "/node"

var errInjected = errors.New("an injected failure")

// simNode is a host: its database, its disk, and one run of the agent after another.
type simNode struct {
	*sim
	name string
	log  *slog.Logger
	db   *enginetest.Memory // nil on a witness
	disk *disktest.Disk
	// throws are guarded by storm.mu.
	throws    [boundaries]*rand.Rand
	fullUntil atomic.Int64
	agent     atomic.Pointer[simAgent]
}

// simAgent is one run of a node's agent.
type simAgent struct {
	*simNode
	ctx  context.Context
	stop context.CancelFunc
	node atomic.Pointer[replication.Node] // nil until it has started
	// A crash takes effect at once. The goroutines go on for a moment, with
	// nothing left that they can reach.
	crashed atomic.Bool

	mu    sync.Mutex
	conns []*simConn
}

func (s *sim) addNode(withDatabase bool) {
	name := string(rune('a' + len(s.nodes)))
	n := &simNode{sim: s, name: name, log: s.log.With("node", name), disk: disktest.New()}
	for b := range boundaries {
		n.throws[b] = s.dice(fmt.Sprint(name, b))
	}
	if withDatabase {
		n.db = enginetest.NewMemory()
		n.db.ChunkSize, n.db.Lazy, n.db.Shown = 100, s.lazy, n.checkShown
		for _, step := range enginetest.Steps() {
			n.db.On(step, func(ctx context.Context, _ *watchdog.Work) error { return n.agent.Load().engineCall(ctx, step) })
		}
	}
	s.nodes = append(s.nodes, n)
}

func plainURL(host string) string { return strings.Replace(enginetest.URL(host), "wss", "ws", 1) }

// status is zero while the agent is down.
func (n *simNode) status() (status replication.Status) {
	if a := n.agent.Load(); a != nil && a.ctx.Err() == nil && a.node.Load() != nil {
		status = a.node.Load().Status()
	}
	return status
}

func (n *simNode) rows() enginetest.Rows {
	rows, _ := n.db.Rows(context.Background())
	return rows
}

// keepRunning starts the agent again whenever a fault has ended it.
func (n *simNode) keepRunning(ctx context.Context) {
	for random := n.dice(n.name); ctx.Err() == nil; _ = sleep(ctx, between(random, time.Millisecond, maxDowntime)) {
		a := &simAgent{simNode: n}
		a.ctx, a.stop = context.WithCancel(ctx)
		n.agent.Store(a)
		a.run()
		a.stop()
		if open := n.disk.OpenFiles(); open > 0 {
			n.t.Errorf("%s left %d files open", n.name, open)
		}
	}
}

func (a *simAgent) run() {
	opts := replication.Options{
		Name: a.name, Token: a.token, Dir: simDir, JournalMaxSize: a.journalSize, Tuning: simTuning(), Logger: a.log,
		Dial: a.dial, Listener: simListener{a.network.Listen(a.name), a}, Advertise: plainURL(a.name),
		Voter: a.voting, AutoFailover: a.voting,
	}
	opts.UseFiles(a.disk.Mount(a.diskCall))
	if a.db != nil {
		opts.Engine, opts.Kind = a.db, "test"
	}
	if a.simNode != a.nodes[0] {
		opts.Follow = []string{plainURL("a")}
	}
	node, err := replication.New(opts)
	if err != nil {
		a.log.Error("cannot start", "error", errors.Join(err, opts.Listener.Close()))
		return
	}
	a.node.Store(node)
	if a.db != nil {
		defer a.db.Close()
		a.tasks.Go(func() {
			select {
			case <-a.storm.begun:
				a.client(func() { a.keepAsking(node) })
			case <-a.ctx.Done():
			}
		})
	}
	if err := node.Run(a.ctx); a.ctx.Err() == nil {
		a.t.Errorf("%s ended by itself: %v", a.name, err)
	}
}

// strike throws the dice. It carries out a fault that ends the agent, and leaves
// any other to the caller.
func (a *simAgent) strike(at boundary, where string) (fault, *rand.Rand) {
	if a.crashed.Load() {
		return "", nil
	}
	f, random := a.storm.strike(at, a.throws[at])
	if f != "" {
		a.log.Warn("FAULT", "kind", f, "at", where)
	}
	switch f {
	case faultStop:
		a.stop()
	case faultKill, faultPower:
		a.crash(f, random)
	}
	return f, random
}

func (a *simAgent) crash(f fault, random *rand.Rand) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.crashed.Swap(true) {
		return
	}
	if a.disk.Kill(); f == faultPower {
		a.disk.LosePower(random)
		for _, c := range a.conns {
			c.Lose()
		}
	}
	a.stop()
}

func (a *simAgent) engineCall(ctx context.Context, step enginetest.Step) error {
	if step == enginetest.StepStored {
		a.checkCursor()
	}
	switch f, random := a.strike(atEngine, string(step)); {
	case f == faultError || a.crashed.Load():
		return errInjected
	case f == faultDelay:
		return sleep(ctx, between(random, time.Millisecond, maxDowntime))
	case f == faultHang:
		return hang(ctx, nil)
	}
	return nil
}

func (a *simAgent) diskCall(op disktest.Op, path string) error {
	at := atDisk
	if op == disktest.OpSync {
		at = atSync
	}
	switch f, random := a.strike(at, string(op)+" "+path); f {
	case faultError, faultSync:
		return errInjected
	case faultFull:
		a.fullUntil.Store(time.Now().Add(between(random, time.Millisecond, maxDowntime)).UnixNano())
	}
	switch full := time.Now().UnixNano() < a.fullUntil.Load() && a.storm.rages(); {
	case full && op == disktest.OpRoom:
		return disk.ErrFull
	case full && op == disktest.OpGrow:
		return syscall.ENOSPC
	}
	return nil
}
