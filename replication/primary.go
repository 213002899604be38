package replication

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// primary is a node for the length of one epoch that it leads. It answers
// heartbeats from the start, while its database may still be being promoted.
type primary struct {
	*Node
	epoch stream.Epoch
	crew  *crew
	// source may be used once condition.captured is set.
	source    Source
	work      watchdog.Work
	links     sync.WaitGroup
	changed   wake.Signal
	heldMoved wake.Signal
	joined    wake.Signal
	// administering is held through a handover or a removal.
	administering wake.Turn

	mu        sync.Mutex
	condition condition
	peers     map[ha.NodeID]*peer
	// present counts the peers that have a session.
	present int
}

// condition is a primary's state.
type condition struct {
	state State
	err   error
	// running is set while Capture is being called, paused while it must not
	// be, and captured once it has started.
	running, paused, captured bool
	// greeted is set once absent members have had the chance to depose it.
	greeted bool
	// open and fenced are both false until the first of them is made so.
	open, fenced bool
	handingOver  bool
	// majority is set once the engine has been asked for majority commit, and
	// awaited if commits then do wait.
	majority, awaited bool
	// sound is when the database and the disk last answered.
	sound time.Time
	// displaced is why this node must take no writes at all.
	displaced error
}

// lead plays the primary until ctx ends.
func (n *Node) lead(ctx context.Context, record ha.Record, patient, restarted bool) error {
	p := &primary{
		Node: n, epoch: record.Epoch, crew: newCrew(ctx), administering: wake.NewTurn(), peers: map[ha.NodeID]*peer{},
		condition: condition{state: StateStarting, sound: time.Now(), greeted: !restarted || record.Armed()},
	}
	if n.cluster.look().side != sidePrimary {
		p.condition.state = StatePromoting
	}
	n.noteRole(func() { n.asPrimary, n.lostPrimary = p, false })
	p.crew.run(func(ctx context.Context) error { return p.operate(ctx, record, patient) })
	p.crew.run(p.keepFence)
	p.crew.run(p.watchHealth)
	p.crew.run(func(ctx context.Context) error {
		if !p.look().greeted {
			n.greetAbsent(ctx, record, 2*n.tuning().Heartbeat.Interval)
			p.set(func(c *condition) { c.greeted = true })
		}
		return nil
	})

	err := p.crew.wait()
	n.noteRole(func() { n.asPrimary = nil })
	p.mu.Lock() // answer has seen that the crew has ended, or has added its link
	peers := slices.Collect(maps.Values(p.peers))
	p.mu.Unlock()
	p.links.Wait()
	for _, peer := range peers {
		peer.backlog.Release()
	}
	if p.source != nil {
		if err := p.source.Close(); err != nil {
			n.log.Error("cannot close the database", "error", err)
		}
	}
	return err
}

// operate gets the database ready, and then captures it.
func (p *primary) operate(ctx context.Context, record ha.Record, patient bool) error {
	failed := func(err error) {
		if err != nil {
			p.setState(StateStopped, err)
		}
	}
	err := p.persist(ctx, "take over", failed, p.guarded(ctx, func(ctx context.Context) error { return p.takeOver(ctx, record) }))
	if err != nil {
		return err
	}
	err = p.persist(ctx, "open the database", failed, p.guarded(ctx, func(ctx context.Context) error {
		// A database server that is down is waited for in any case.
		if err := p.requireMajority(ctx, p.cluster.record().Armed()); err != nil {
			return err
		}
		source, err := p.opts.Engine.OpenSource(ctx, record.Cluster)
		if err == nil {
			p.source = source
		}
		return fatalUnless(patient, err)
	}))
	if err != nil {
		return err
	}
	if p.journal.Head().Position.Cluster != record.Cluster {
		if err := p.persist(ctx, "begin the journal", failed, func() error { return p.beginJournal(record) }); err != nil {
			return err
		}
	}
	p.journal.SetEpoch(p.epoch)
	p.crew.run(p.keepRoster)
	return p.keepCapturing(ctx)
}

// journalGap is more than any one journal will ever hold.
const journalGap = 1 << 48

// beginJournal starts a cluster's history, or one in place of a journal that was
// lost. That one starts beyond every offset of the old, or a standby that still
// had the old would pass for the most advanced in an election.
func (p *primary) beginJournal(record ha.Record) error {
	var lost uint64
	if err := p.cluster.amend(func(s *stored) { s.Journals++; lost = s.Journals }); err != nil {
		return err
	}
	if p.epoch == 1 {
		lost--
	}
	offset := record.Fork.Position.Offset + stream.Offset(lost*journalGap)
	return p.journal.Reset(stream.Position{Cluster: record.Cluster, Epoch: p.epoch, Offset: offset, Hash: rand.Uint64()})
}

func (p *primary) look() condition {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.condition
}

func (p *primary) set(change func(*condition)) {
	p.mu.Lock()
	change(&p.condition)
	p.mu.Unlock()
	p.changed.Notify()
}

// opened returns once the source may be used.
func (p *primary) opened(ctx context.Context) error {
	return p.changed.Until(ctx, func() bool { return p.look().captured })
}

// serving reports whether anything may be sent as the primary at this instant.
func (p *primary) serving() (serving bool) {
	if standing := p.cluster.look(); !standing.record.Armed() || standing.holdsLease(time.Now()) {
		return standing.serving && standing.record.Epoch == p.epoch
	}
	p.cluster.try(func(machine *ha.Machine, now time.Time) error {
		serving = machine.Serving(now) && machine.Record().Epoch == p.epoch
		return nil
	})
	return serving
}

// answer completes the welcome to a standby's link, and returns what is to use it.
func (p *primary) answer(link *wire.Link, h hello, w *welcome) func(context.Context) {
	if !p.serving() {
		w.Refusal = "it is the primary, but has no lease"
		return nil
	}
	w.Report = p.report()
	p.mu.Lock()
	defer p.mu.Unlock()
	var use func()
	switch session := p.session(h); {
	case p.crew.ctx.Err() != nil:
		w.Refusal = "it is stepping down"
	case h.Purpose == purposeControl:
		session = p.join(link, h)
		use = func() { session.run(*w) }
	case session == nil:
		w.Refusal = "its control link is gone"
	case h.Purpose == purposeData:
		use = func() { session.serveData(link) }
	case h.Purpose == purposeVerify:
		use = func() { session.serveVerify(link) }
	default:
		w.Refusal = fmt.Sprintf("it has no link for %q", clip(string(h.Purpose)))
	}
	if use == nil {
		return nil
	}
	p.links.Add(1)
	return func(context.Context) {
		defer p.links.Done()
		use()
	}
}

func (p *primary) report() report {
	c := p.look()
	r := report{Head: p.journal.Head().Position, Capturing: c.state == StateStreaming || c.paused, Awaited: c.awaited}
	if !r.Capturing {
		r.WaitingOn, r.Error = clip(cmp.Or(p.switching.WaitingOn(), p.work.WaitingOn(), "capture, which is "+string(c.state))), errorText(c.err)
	}
	return r
}

func (p *primary) status() Status {
	head, standing := p.journal.Head().Position, p.cluster.look()
	p.mu.Lock()
	defer p.mu.Unlock()
	c, status := p.condition, newStatus(nil)
	open := c.open && standing.holdsLease(time.Now())
	status.State, status.Ready, status.Position = c.state, open && c.state == StateStreaming, head.String()
	// Under auto, a first node that was wiped must draw no clients.
	status.Writable = open && (!p.opts.AutoFailover || standing.record.Epoch > 1 || len(standing.record.Voters()) > 1)
	status.WaitingOn, status.LastError = p.work.WaitingOn(), errorText(cmp.Or(c.displaced, c.err))
	switch {
	case c.handingOver:
		status.State, status.WaitingOn, status.LastError = StateFenced, "the standby that is taking over", ""
	case c.displaced != nil:
		status.State = StateFenced
	case c.state == StateStreaming && !standing.holdsLease(time.Now()):
		status.State, status.WaitingOn = StateFenced, "a lease from a majority of the voters"
	case c.state == StateStreaming && !open:
		status.State = StateStarting
	}
	for _, peer := range p.peers {
		if !peer.acked.IsZero() {
			status.Standbys = append(status.Standbys, peer.status(head))
		}
	}
	slices.SortFunc(status.Standbys, func(a, b StandbyStatus) int { return cmp.Compare(a.Name, b.Name) })
	return status
}

// waitStandbys returns once n standbys with a database durably hold everything
// that this one had committed when the call began.
func (p *primary) waitStandbys(ctx context.Context, n int) error {
	// Until it may take writes, it may have been deposed without knowing.
	if err := p.changed.Until(ctx, func() bool { return p.look().open }); err != nil {
		return err
	}
	target, err := p.flush(ctx)
	if err != nil {
		return err
	}
	return p.heldMoved.Until(ctx, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		holders := 0
		for _, peer := range p.peers {
			if peer.held.Whole && !peer.member.Witness && peer.held.Position.Offset >= target.Offset {
				holders++
			}
		}
		return holders >= n
	})
}
