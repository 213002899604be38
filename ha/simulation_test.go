package ha_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication/stream"
)

var seeds = flag.Uint64("seeds", 40, "how many seeded simulations to run")

const tick = 5 * time.Second / ha.TicksPerTimeout

// world is a cluster of machines with a model of the rest of the agent: a
// control link, and a journal that is a position alone.
type world struct {
	t      *testing.T
	random *rand.Rand
	now    time.Time
	nodes  []*simNode
	flying []delivery
	// loss is the share of messages that vanish, and delay the most that the rest take.
	loss  float64
	delay time.Duration
	cut   map[[2]ha.NodeID]bool

	primaries    map[stream.Epoch]ha.NodeID
	acknowledged stream.Position
}

type simNode struct {
	member  ha.Member
	disk    []byte
	saved   ha.Stored
	machine *ha.Machine // nil while it is down
	paused  time.Time
	sick    bool
	// Each node's clock runs at a rate of its own.
	drift float64

	position stream.Position
	epoch    stream.Epoch // that it has been promoted in
	heard    map[stream.Epoch]time.Time
	held     map[ha.NodeID]stream.Position
}

type delivery struct {
	at      time.Time
	to      *simNode
	machine *ha.Machine // the run that it is for, if it belongs to a link
	do      func()
}

func (w *world) clock(n *simNode) time.Time {
	return time.Unix(1e6, 0).Add(time.Duration(float64(w.now.Sub(time.Unix(0, 0))) * (1 + n.drift)))
}

func newWorld(t *testing.T, seed uint64, voters int) *world {
	t.Helper()
	cryptotest.SetGlobalRandom(t, seed) // Raft's election timeouts
	w := &world{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(0, 0), delay: time.Millisecond,
		cut: map[[2]ha.NodeID]bool{}, primaries: map[stream.Epoch]ha.NodeID{},
	}
	for i := range voters {
		n := &simNode{member: ha.Member{ID: ha.NodeID(rune('a' + i)), Voter: true}, drift: (w.random.Float64() - 0.5) / 50}
		n.member.Witness = i == voters-1 && seed%2 == 0
		w.nodes = append(w.nodes, n)
		require.NoError(t, n.save(ha.Stored{Self: n.member.ID, Record: ha.Found("c", w.nodes[0].member)}))
		w.start(n)
	}
	first := w.nodes[0]
	for _, n := range w.nodes[1:] {
		require.NoError(t, first.machine.Put(n.member, w.clock(first)))
	}
	w.run(3 * time.Second)
	require.NoError(t, first.machine.Arm("g", w.clock(first)))
	w.run(3 * time.Second)
	require.True(t, first.machine.Record().Armed())
	return w
}

func (n *simNode) save(stored ha.Stored) (err error) {
	n.saved = stored
	n.disk, err = json.Marshal(stored)
	return err
}

func (w *world) start(n *simNode) {
	var stored ha.Stored
	require.NoError(w.t, json.Unmarshal(n.disk, &stored))
	n.saved = stored
	var err error
	n.machine, err = ha.NewMachine(stored, defaults(), n.save, w.clock(n))
	require.NoError(w.t, err)
	n.heard, n.held = map[stream.Epoch]time.Time{}, map[ha.NodeID]stream.Position{}
}

func (w *world) send(from, to *simNode, link *ha.Machine, do func()) {
	if !w.cut[[2]ha.NodeID{from.member.ID, to.member.ID}] && w.random.Float64() >= w.loss {
		at := w.now.Add(time.Duration(w.random.Int64N(int64(w.delay))))
		w.flying = append(w.flying, delivery{at: at, to: to, machine: link, do: do})
	}
}

func (w *world) run(d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); {
		w.now = w.now.Add(tick)
		flying := w.flying
		w.flying = nil
		for _, m := range flying {
			switch {
			case m.to.machine == nil || (m.machine != nil && m.machine != m.to.machine):
			case m.at.After(w.now) || m.to.paused.After(w.now):
				w.flying = append(w.flying, m)
			default:
				m.do()
				w.check()
			}
		}
		for _, n := range w.nodes {
			if n.machine != nil && !n.paused.After(w.now) {
				w.step(n)
				w.check()
			}
		}
	}
}

func (w *world) step(n *simNode) {
	now, record := w.clock(n), n.machine.Record()
	local := ha.Local{Following: now.Sub(n.heard[record.Epoch]) < defaults().Timeout, Healthy: !n.sick, Position: n.position}
	if holders := record.Holders(); len(holders) > 0 {
		local.From = holders[len(holders)-1].ID // the least that a winner may make do with
	}
	require.NoError(w.t, n.machine.Tick(defaults(), local, now))
	for _, e := range n.machine.Outbox() {
		if stored := n.machine.Stored(); stored.Log != n.saved.Log || stored.Vote != n.saved.Vote {
			require.FailNow(w.t, "a message leaves before what it rests on is saved")
		}
		to := w.nodes[e.To[0]-'a']
		w.send(n, to, nil, func() { require.NoError(w.t, to.machine.Step(e, w.clock(to))) })
	}
	if record = n.machine.Record(); !n.machine.Serving(now) {
		return
	}
	if n.epoch != record.Epoch {
		require.GreaterOrEqual(w.t, ha.ComparePositions(record.Fork.Position, w.acknowledgedBefore(record.Epoch)), 0,
			"epoch %d forks before an acknowledged commit", record.Epoch)
		n.epoch, n.position = record.Epoch, record.Fork.Position
		clear(n.held)
	}
	if _, held := n.machine.Lease(now); held {
		n.position = stream.Position{Epoch: record.Epoch, Offset: n.position.Offset + 1}
	}
	for _, to := range w.nodes {
		if to != n && w.random.IntN(4) == 0 {
			w.push(n, to)
		}
	}
}

// acknowledgedBefore returns the last commit acknowledged, if it was before an epoch.
func (w *world) acknowledgedBefore(epoch stream.Epoch) stream.Position {
	if w.acknowledged.Epoch >= epoch {
		return stream.Position{}
	}
	return w.acknowledged
}

// push is a report with the journal that goes with it, and the answer.
func (w *world) push(from, to *simNode) {
	link, record, sent, head := from.machine, from.machine.Record(), w.clock(from), from.position
	w.send(from, to, nil, func() {
		now := w.clock(to)
		require.NoError(w.t, to.machine.Learn(record, now))
		if to.machine.Record().Epoch != record.Epoch {
			return
		}
		if to.heard[record.Epoch] = now; ha.ComparePositions(head, to.position) > 0 {
			to.position = head
		}
		length, err := to.machine.Promise(defaults(), record.Epoch, now)
		require.NoError(w.t, err)
		if length > 0 {
			w.send(to, from, link, func() { w.answered(from, to, record.Epoch, sent, length, head) })
		}
	})
}

func (w *world) answered(primary, by *simNode, epoch stream.Epoch, sent time.Time, length time.Duration, held stream.Position) {
	m := primary.machine
	m.Promised(by.member.ID, epoch, sent, length, w.clock(primary))
	if held.Epoch != m.Record().Epoch || !m.Acknowledging(epoch) || !m.Record().Armed() {
		return
	}
	primary.held[by.member.ID], primary.held[primary.member.ID] = held, primary.position
	at := ha.Majority(m.Record(), func(id ha.NodeID) stream.Position { return primary.held[id] }, ha.ComparePositions)
	if at.Epoch != epoch {
		return
	}
	for _, n := range w.nodes {
		if n.machine != nil && n.machine.Record().Epoch == epoch+1 {
			require.LessOrEqual(w.t, ha.ComparePositions(at, n.machine.Record().Fork.Position), 0, "a commit past the fork is acknowledged")
		}
	}
	if ha.ComparePositions(at, w.acknowledged) > 0 {
		w.acknowledged = at
	}
}

// check holds the invariants, and returns who has the lease.
func (w *world) check() (holder *simNode) {
	for _, n := range w.nodes {
		if n.machine == nil {
			continue
		}
		record := n.machine.Record()
		if known, ok := w.primaries[record.Epoch]; ok && known != record.Primary {
			require.FailNow(w.t, "two primaries in one epoch", "%d: %s and %s", record.Epoch, known, record.Primary)
		}
		w.primaries[record.Epoch] = record.Primary
		if _, held := n.machine.Lease(w.clock(n)); held {
			if holder != nil {
				require.FailNow(w.t, "leases overlap", "%s and %s", holder.member.ID, n.member.ID)
			}
			holder = n
		}
	}
	return holder
}

func (w *world) disturb() {
	n, other := w.nodes[w.random.IntN(len(w.nodes))], w.nodes[w.random.IntN(len(w.nodes))]
	holder := w.check()
	if holder != nil && w.random.IntN(2) == 0 {
		n = holder
	}
	switch w.random.IntN(9) {
	case 0:
		n.machine = nil
	case 1:
		w.start(n)
	case 2:
		n.paused = w.now.Add(time.Duration(w.random.Int64N(int64(12 * time.Second))))
	case 3:
		w.cut[[2]ha.NodeID{n.member.ID, other.member.ID}] = true
	case 4:
		for _, peer := range w.nodes {
			w.cut[[2]ha.NodeID{peer.member.ID, n.member.ID}] = true
		}
	case 5:
		w.loss, w.delay = w.random.Float64()/2, time.Duration(1+w.random.Int64N(int64(3*time.Second)))
	case 6:
		n.sick = true
	case 7:
		if holder != nil && other != holder && !other.member.Witness {
			require.NoError(w.t, holder.machine.HandOver(other.member.ID, holder.position, w.clock(holder)))
		}
	default:
		w.heal()
	}
}

func (w *world) heal() {
	clear(w.cut)
	w.loss, w.delay = 0, time.Millisecond
	for _, n := range w.nodes {
		if n.sick = false; n.machine == nil {
			w.start(n)
		}
	}
}

func TestOnePrimaryAndOneLeaseUnderLossDelayPausesAndRestarts(t *testing.T) {
	epochs := 0
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, seed, 3+2*int(seed%3/2))
			for range 40 {
				w.disturb()
				w.run(time.Duration(w.random.Int64N(int64(8 * time.Second))))
			}
			w.heal()
			w.run(45 * time.Second)
			holder := w.check()
			require.NotNil(t, holder, "no primary once the faults have stopped")
			before := w.acknowledged
			w.run(time.Minute)
			require.Same(t, holder, w.check())
			require.Equal(t, before.Epoch, w.acknowledged.Epoch)
			require.Greater(t, w.acknowledged.Offset, before.Offset)
			epochs += len(w.primaries)
		})
	}
	require.Greater(t, epochs, 3*int(*seeds), "the faults hardly caused a failover")
}

func TestTheMostAdvancedStandbyTakesOverATimeoutAfterACrash(t *testing.T) {
	w := newWorld(t, 1, 3)
	a, b, c := w.nodes[0], w.nodes[1], w.nodes[2]
	w.cut[[2]ha.NodeID{"a", "b"}] = true
	w.run(time.Second)
	a.machine = nil
	w.run(4 * time.Second)
	require.Nil(t, w.check())
	w.run(3 * time.Second)
	require.Same(t, c, w.check())
	require.EqualValues(t, 2, b.machine.Record().Epoch)
}

func TestOneStandbyAloneCausesNoFailover(t *testing.T) {
	for _, links := range [][][2]ha.NodeID{{{"a", "b"}}, {{"b", "a"}}, {{"a", "b"}, {"b", "a"}, {"b", "c"}, {"c", "b"}}} {
		w := newWorld(t, 1, 3)
		for _, link := range links {
			w.cut[link] = true
		}
		for range 60 {
			w.run(time.Second)
			require.Same(t, w.nodes[0], w.check())
		}
	}
}

func TestAMemberThatIsRemovedAndAddedGetsANewSeat(t *testing.T) {
	w := newWorld(t, 1, 3)
	a, c := w.nodes[0], w.nodes[2]
	seat := a.machine.Record().Member("c").Seat
	until := func(ask func() error, voters int) {
		for i := 0; len(a.machine.Record().Voters()) != voters; i++ {
			require.Less(t, i, 20)
			require.NoError(t, ask())
			w.run(time.Second)
		}
		w.run(3 * time.Second)
	}
	until(func() error { return a.machine.Remove("c", w.clock(a)) }, 2)
	require.Nil(t, c.machine.Stored().Log)
	require.True(t, a.machine.Record().Armed())
	until(func() error { return a.machine.Put(c.member, w.clock(a)) }, 3)
	require.Greater(t, c.machine.Stored().Log.Seat, seat)

	a.machine = nil
	w.run(8 * time.Second)
	require.True(t, slices.Contains(w.nodes[1:], w.check()))
}
