package replication

import (
	"context"
	"errors"
	"io"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/replication/stream"
)

// fetch appends the holder's journal to this one, until it reaches the fork.
func (p *primary) fetch(ctx context.Context, record ha.Record) error {
	if err := p.journal.Abort(); err != nil {
		return err
	}
	return p.fetchFrom(ctx, record.Member(record.Fork.Holder), func(run []byte) (bool, error) {
		err := p.journal.Append(run)
		return err == nil && p.reached(record.Fork.Position), err
	})
}

// fetchFrom gives take the batches that a voter has after this journal's head, until it has had enough.
func (n *Node) fetchFrom(ctx context.Context, holder ha.Member, take func(run []byte) (enough bool, err error)) error {
	link, _, err := n.dial(ctx, holder.Address, hello{Purpose: purposeFetch})
	if err != nil {
		return err
	}
	crew, errFetched := n.guardLink(ctx, link), errors.New("fetched")
	crew.run(func(context.Context) error {
		err := send(link, kindResume, resume{Head: n.journal.Head().Position})
		for limits := only(kindBatches, kindFailure); err == nil; {
			var kind wire.Kind
			var body []byte
			switch kind, body, err = link.Receive(limits); {
			case err != nil:
			case kind == kindFailure:
				err = handle(body, func(f failure) error { return errors.New(f.Error) })
			default:
				var enough bool
				if enough, err = take(body); enough {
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
