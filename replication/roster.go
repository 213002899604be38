package replication

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/internal/wire"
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

// remove takes a node out of the record, stops it, and forgets it.
func (p *primary) remove(ctx context.Context, name string) error {
	if err := p.administering.Take(ctx); err != nil {
		return err
	}
	defer p.administering.Leave()
	id, err := p.named(name)
	if err != nil {
		return err
	}
	for record := p.cluster.record(); record.Member(id).ID != ""; record = p.cluster.record() {
		if err := p.cluster.do(func(machine *ha.Machine, now time.Time) error { return machine.Remove(id, now) }); err != nil {
			return err
		}
		if p.cluster.rest(ctx, p.tuning().Heartbeat.Interval, record); ctx.Err() != nil {
			return fmt.Errorf("a majority of the voters has not agreed yet: %w", context.Cause(ctx))
		}
	}

	p.mu.Lock()
	peer := p.peers[id]
	var session *peerSession
	if peer != nil {
		session = peer.session
		peer.backlog.Release()
		delete(p.peers, id)
	}
	p.mu.Unlock()
	if session != nil {
		_ = session.control.Send(kindDismissed, nil, wire.Mode{}) // if the link is gone, so is the need
		_ = wake.After(session.crew.ctx, failureLinger)           // it closes the link when it has read that
		session.crew.end(errors.New("the standby was removed"))
	}
	p.log.Info("member removed", "peer", name)
	return nil
}

// named finds the one node with a name or an id.
func (p *primary) named(name string) (ha.NodeID, error) {
	known := slices.Clone(p.cluster.record().Members)
	p.mu.Lock()
	for _, peer := range p.peers {
		known = append(known, peer.member)
	}
	p.mu.Unlock()
	var ids []ha.NodeID
	for _, m := range known {
		if (m.Name == name || string(m.ID) == name) && m.ID != p.self.ID && !slices.Contains(ids, m.ID) {
			ids = append(ids, m.ID)
		}
	}
	// Of a node and its own former self, it is the absent one that is meant.
	if absent := slices.DeleteFunc(slices.Clone(ids), p.connected); len(absent) == 1 {
		ids = absent
	}
	switch {
	case len(ids) == 1:
		return ids[0], nil
	case len(ids) > 1:
		return "", fmt.Errorf("%d nodes are named %q: give one of the ids %v", len(ids), name, ids)
	case name == p.self.Name || name == string(p.self.ID):
		return "", fmt.Errorf("%q is the primary: promote another node first", name)
	}
	return "", fmt.Errorf("no member or standby is named %q", name)
}
