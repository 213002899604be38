package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/internal/wire"
)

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
