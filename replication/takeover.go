package replication

import (
	"context"
	"errors"
	"fmt"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication/stream"
)

// takeOver turns the replica of a node that has been chosen into a primary's
// database that has every commit up to the fork.
func (p *primary) takeOver(ctx context.Context, record ha.Record) error {
	if p.cluster.look().side == sidePrimary {
		return nil
	}
	if p.switcher == nil {
		return fmt.Errorf("%w: this node was made the primary, and its engine cannot change role", ErrFatal)
	}
	if p.cluster.look().side == sideStandby {
		if err := p.drain(ctx, record); err != nil {
			return err
		}
		if err := errors.Join(p.closeStandby(), p.journal.Sync()); err != nil {
			return err
		}
		if err := p.cluster.setSide(sidePromoting); err != nil {
			return err
		}
	}
	if err := p.switcher.Fence(ctx, &p.switching); err != nil {
		return fmt.Errorf("fence: %w", err)
	}
	return p.completePromotion(ctx)
}

// drain brings the journal up to the fork, and the replica up to the journal.
func (p *primary) drain(ctx context.Context, record ha.Record) error {
	s, err := p.openStandby(ctx)
	if err != nil {
		return err
	}
	var v view
	settled := func(done func() bool) error {
		err := s.replica.changed.Until(ctx, func() bool {
			v = s.replica.look()
			return v.err != nil || (v.known && !v.loading && (!v.whole() || done()))
		})
		if err == nil && (v.err != nil || !v.whole()) {
			return errors.Join(errors.New("the replica is not whole"), v.err)
		}
		return err
	}
	if err := settled(func() bool { return true }); err != nil {
		return err
	}
	if !p.reached(record.Fork.Position) {
		if err := p.fetch(ctx, record); err != nil {
			return fmt.Errorf("fetch the journal up to %s from %s: %w", record.Fork.Position, record.Member(record.Fork.Holder).Name, err)
		}
	}
	if err := p.journal.Abort(); err != nil {
		return err
	}
	if err := settled(func() bool { return v.holding.Position == p.journal.Head().Position }); err != nil {
		return err
	}
	if !s.replica.lookNow(ctx) {
		return errors.New("the replica was changed behind the agent's back")
	}
	return nil
}

// reached reports whether the journal has everything up to a position.
func (n *Node) reached(at stream.Position) bool {
	err := n.journal.Contains(at)
	// The voter that had this position may have had nothing, or only an older copy's start.
	return err == nil || at.IsZero() || (errors.Is(err, stream.ErrTrimmed) && ha.ComparePositions(n.journal.Head().Position, at) > 0)
}
