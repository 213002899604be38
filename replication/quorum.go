package replication

import (
	"cmp"
	"context"
	"fmt"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication/stream"
)

func (p *primary) requireMajority(ctx context.Context, required bool) error {
	if p.switcher == nil {
		return nil
	}
	var q Quorum
	if required {
		q = quorum{p}
	}
	awaited, err := p.switcher.RequireMajority(ctx, q)
	if err != nil {
		return fmt.Errorf("set how commits are acknowledged: %w", err)
	}
	p.set(func(c *condition) { c.majority, c.awaited = required, awaited })
	return nil
}

// quorum is what the voters hold of one primary's journal.
type quorum struct{ *primary }

func (q quorum) Moved() <-chan struct{} { return q.heldMoved.Next() }

func (q quorum) Held() stream.Offset {
	own, _ := q.cluster.holds(q.epoch)
	record := q.cluster.record()
	q.mu.Lock()
	defer q.mu.Unlock()
	return ha.Majority(record, func(id ha.NodeID) stream.Offset {
		if id == q.self.ID {
			return own.Offset
		}
		// A voter in the middle of a copy could neither take over nor feed one that does.
		if peer := q.peers[id]; peer != nil && peer.held.Whole {
			return peer.held.Position.Offset
		}
		return 0
	}, cmp.Compare)
}
