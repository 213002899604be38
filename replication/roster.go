package replication

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication/stream"
)

// keepRoster brings the record into line with the nodes that are connected,
// one change at a time, and arms failover when it can.
func (p *primary) keepRoster(ctx context.Context) error {
	var (
		roster uint64
		mark   stream.Offset // the head once the roster had last changed
	)
	for {
		decided, joined := p.cluster.changed.Next(), p.joined.Next()
		record := p.cluster.record()
		if record.Roster != roster {
			roster, mark = record.Roster, p.journal.Head().Position.Offset
			p.heldMoved.Notify()
		}
		if err := p.administering.Take(ctx); err != nil {
			return err
		}
		p.enrol(record, mark)
		if err := p.arm(ctx); err != nil && ctx.Err() == nil {
			p.log.Warn("cannot change failover yet", "error", err)
		}
		p.administering.Leave()
		select {
		case <-decided:
		case <-joined:
		case <-time.After(p.tuning().Heartbeat.Interval / 2):
		case <-ctx.Done():
			return nil
		}
	}
}

// enrol asks for the first change of members that is due.
func (p *primary) enrol(record ha.Record, mark stream.Offset) {
	self := p.self
	self.Voter = self.Voter || p.opts.AutoFailover
	wanted := []ha.Member{self}
	p.mu.Lock()
	for id, peer := range p.peers {
		if m := peer.member; peer.session != nil && m.Address != "" && !peer.acked.IsZero() {
			// A new voter must hold all that the voters before it acknowledged.
			caughtUp := peer.held.Whole && peer.held.Position.Offset >= max(mark, peer.session.found.Offset)
			m.Voter = m.Voter && (caughtUp || record.Member(id).Voter)
			wanted = append(wanted, m)
		}
	}
	p.mu.Unlock()

	present := func(m ha.Member) bool {
		return slices.ContainsFunc(wanted, func(w ha.Member) bool { return w.ID == m.ID })
	}
	p.cluster.try(func(machine *ha.Machine, now time.Time) error {
		if !machine.Serving(now) || machine.Record().Roster != record.Roster {
			return nil
		}
		for _, m := range wanted {
			// A node that was wiped comes back under a new id, in place of its old one.
			for _, old := range record.Members {
				if old.Name == m.Name && old.Address == m.Address && !present(old) && record.Member(m.ID).Voter == old.Voter && record.Member(m.ID).ID != "" {
					return machine.Remove(old.ID, now)
				}
			}
			if machine.Wants(m) {
				return machine.Put(m, now)
			}
		}
		return nil
	})
}

// arm turns majority commit on and then arms failover, when that is wanted and
// possible. After a disarming it turns majority commit off.
func (p *primary) arm(ctx context.Context) error {
	record := p.cluster.record()
	if record.Armed() || (!p.opts.AutoFailover && !p.look().majority) {
		return nil
	}
	var can bool
	p.cluster.try(func(machine *ha.Machine, now time.Time) error { can = machine.CanArm(now); return nil })
	ctx, cancel := context.WithTimeout(ctx, 2*p.tuning().Heartbeat.Timeout)
	defer cancel()
	if !can || !p.opts.AutoFailover || !p.hasCandidate(record) {
		if p.look().majority {
			return p.requireMajority(ctx, false)
		}
		return nil
	}

	// What was acknowledged before commits began to wait must reach a majority too.
	if err := p.requireMajority(ctx, true); err != nil {
		return err
	}
	end, err := p.flush(ctx)
	if err == nil {
		err = p.journal.Sync()
	}
	if err == nil {
		err = p.heldMoved.Until(ctx, func() bool { return quorum{p}.Held() >= end.Offset })
	}
	if err != nil {
		return fmt.Errorf("wait for a majority to catch up: %w", err)
	}
	return p.cluster.do(func(machine *ha.Machine, now time.Time) error { return machine.Arm(rand.Text(), now) })
}

// hasCandidate reports whether a voter with a database is ready to take over.
func (p *primary) hasCandidate(record ha.Record) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(record.Voters(), func(m ha.Member) bool {
		peer := p.peers[m.ID]
		return !m.Witness && peer != nil && peer.session != nil && peer.ack.Status.Ready
	})
}
