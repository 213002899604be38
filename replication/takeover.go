package replication

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication/internal/wire"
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

// fetch appends the holder's journal to this one, until it reaches the fork.
func (p *primary) fetch(ctx context.Context, record ha.Record) error {
	if err := p.journal.Abort(); err != nil {
		return err
	}
	link, _, err := p.dial(ctx, record.Member(record.Fork.Holder).Address, hello{Purpose: purposeFetch})
	if err != nil {
		return err
	}
	crew, errFetched := p.guardLink(ctx, link), errors.New("fetched")
	crew.run(func(context.Context) error {
		err := send(link, kindResume, resume{Head: p.journal.Head().Position})
		for limits := only(kindBatches, kindFailure); err == nil; {
			var kind wire.Kind
			var body []byte
			switch kind, body, err = link.Receive(limits); {
			case err != nil:
			case kind == kindFailure:
				err = handle(body, func(f failure) error { return errors.New(f.Error) })
			default:
				if err = p.journal.Append(body); err == nil && p.reached(record.Fork.Position) {
					err = errFetched
				}
			}
		}
		return err
	})
	if err := crew.wait(); !errors.Is(err, errFetched) {
		return err
	}
	return nil
}

// serveFetch sends a winner what this journal has after the winner's head.
func (n *Node) serveFetch(ctx context.Context, link *wire.Link) {
	crew := n.guardLink(ctx, link)
	crew.run(func(context.Context) error {
		_, body, err := link.Receive(only(kindResume))
		if err == nil {
			err = handle(body, func(r resume) error {
				crew.run(func(context.Context) error {
					// The winner closes the link once it has enough, or has read why not.
					return send(link, kindFailure, failure{Error: errorText(n.sendJournal(link, r.Head))})
				})
				return nil
			})
		}
		if err == nil {
			_, _, err = link.Receive(only())
		}
		return err
	})
	n.log.Debug("fetch link closed", "cause", crew.wait().Error())
}

// sendJournal sends batches up to the head, and returns why it stopped.
func (n *Node) sendJournal(link *wire.Link, from stream.Position) error {
	batches, err := n.journal.OpenBatches(from)
	if err != nil {
		return err
	}
	defer batches.Close()
	for {
		run, err := batches.Next()
		if err == nil {
			err = link.Send(kindBatches, run, wire.Mode{Packed: true, Bulk: true})
		}
		if errors.Is(err, io.EOF) {
			return errors.New("its journal ends before that")
		}
		if err != nil {
			return err
		}
	}
}
