package replication_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/replication"
)

var (
	seeds     = flag.Uint64("seeds", 200, "how many seeded simulations to run")
	firstSeed = flag.Uint64("seed", 0, "the first of them")
)

// A seed decides the cluster, the writes, and the dice that are thrown at every
// frame, engine call and disk call. It does not decide how goroutines are
// scheduled, so a failure may take some repeats to show again.
func TestNoWedgeAndNoLossInAStormOfFaults(t *testing.T) {
	var next atomic.Uint64
	var runners sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		runners.Go(func() {
			for n := next.Add(1); n <= *seeds; n = next.Add(1) {
				seed := *firstSeed + n - 1
				if !t.Run(fmt.Sprint(seed), func(t *testing.T) { bubble(t, func(t *testing.T) { newSim(t, seed).run() }) }) {
					t.Errorf("seed %d failed: go test ./replication -run StormOfFaults -seed %[1]d -seeds 1 -count 200 -failfast", seed)
				}
			}
		})
	}
	runners.Wait()
}

// The guards are scaled down, since each second of heartbeats has a cost. The
// supervisor is out of reach, so that it covers for no other guard.
const (
	simStall    = 10 * time.Second
	simCopyIdle = 15 * time.Second
	simTimeout  = 3 * time.Second
	simBackoff  = time.Second
	// maxDowntime bounds how long a node stays down, a disk full or a call delayed.
	maxDowntime = 2 * simTimeout
)

func simTuning() replication.Tuning {
	return replication.Tuning{
		PingInterval: simStall / 3, Handshake: simTimeout, Idle: simStall, CopyIdle: simCopyIdle,
		CopyStall: simStall, StreamStall: simStall, Supervisor: never,
		Heartbeat:        ha.Heartbeat{Interval: time.Second, Timeout: simTimeout},
		ReconnectInitial: simBackoff / 4, ReconnectMax: simBackoff,
	}
}

// sim is one seed's cluster: a primary and a standby, or three voters.
type sim struct {
	t       *testing.T
	log     *slog.Logger
	seed    uint64
	network enginetest.Network
	token   replication.Token
	nodes   []*simNode
	storm   *storm
	model   model
	// large lets a transaction span batches and fill a segment.
	voting, lazy, large bool
	journalSize         int64
	// clients counts the goroutines that write and wait. They all end after the storm.
	clients atomic.Int32
	tasks   sync.WaitGroup
}

// dice returns a source of chance that no other use of the seed disturbs.
func (s *sim) dice(use string) *rand.Rand {
	var key [32]byte
	copy(key[:], fmt.Sprint(s.seed, use))
	return rand.New(rand.NewChaCha8(key))
}

func newSim(t *testing.T, seed uint64) *sim {
	s := &sim{t: t, seed: seed, log: slog.New(slog.NewTextHandler(t.Output(), nil)), token: replication.NewToken()}
	random := s.dice("cluster")
	s.voting, s.lazy, s.large = random.IntN(8) == 0, random.IntN(2) == 0, random.IntN(3) == 0
	s.journalSize = 1 << 20
	if s.large && random.IntN(2) == 0 {
		s.journalSize = 128 << 10
	}
	s.storm = newStorm(s.dice("storm"))
	s.addNode(true)
	s.addNode(true)
	if s.voting {
		s.addNode(random.IntN(2) == 0)
	}
	s.log.Info("simulating", "voting", s.voting, "lazy", s.lazy, "large", s.large, "journal_size", s.journalSize,
		"faults", s.storm.faults, "length", s.storm.length)
	return s
}

func (s *sim) run() {
	ctx, stop := context.WithCancel(s.t.Context())
	defer s.tasks.Wait()
	defer stop()
	random, first := s.dice("rows"), s.nodes[0]
	for range 1 + random.IntN(40) {
		first.commit(ctx, random)
	}
	for _, n := range s.nodes {
		s.tasks.Go(func() { n.keepRunning(ctx) })
	}
	// Most storms begin with the nodes, and so strike the first copy.
	if s.voting == (random.IntN(4) > 0) {
		s.await(ctx, "start", recovery)
	}
	s.storm.begin()
	for _, n := range s.nodes {
		if n.db != nil {
			s.client(func() { n.keepWriting(ctx) })
		}
	}
	time.Sleep(s.storm.length)

	// No new fault strikes, but black holes and hung calls stay as they are.
	patience := s.storm.end()
	if s.voting {
		patience += electing
	}
	s.log.Info("the storm is over", "patience", patience)
	if primary := s.await(ctx, "recover", patience); primary != nil {
		s.checkOutcome(primary)
	}
}

func (s *sim) client(work func()) {
	s.clients.Add(1)
	s.tasks.Go(func() {
		defer s.clients.Add(-1)
		work()
	})
}

// await returns the primary once the cluster has come to rest by itself, or nil.
func (s *sim) await(ctx context.Context, what string, patience time.Duration) *simNode {
	for deadline := time.Now().Add(patience); !s.t.Failed() && sleep(ctx, time.Second/4) == nil; {
		primary, lack := s.atRest()
		if lack == "" {
			return primary
		}
		if time.Now().After(deadline) {
			s.t.Errorf("the cluster did not %s within %s: %s", what, patience, lack)
			for _, n := range s.nodes {
				s.t.Logf("%s: %+v", n.name, n.status())
			}
		}
	}
	return nil
}

// atRest returns the primary, or what the cluster still lacks.
func (s *sim) atRest() (primary *simNode, lack string) {
	positions := map[string]bool{}
	for _, n := range s.nodes {
		status := n.status()
		if !status.Ready || status.Failover.Armed != s.voting {
			return nil, n.name + " is not ready"
		}
		if positions[status.Position] = true; status.Writable {
			primary = n
		}
	}
	switch {
	case primary == nil:
		return nil, "no node takes writes"
	case len(positions) > 1:
		return nil, "the nodes are at different positions"
	case s.clients.Load() > 0:
		return nil, "a client is still waiting"
	}
	for _, n := range s.nodes {
		if n.db != nil && !sameRows(primary.rows(), n.rows()) {
			return nil, n.name + " differs"
		}
	}
	return primary, ""
}
