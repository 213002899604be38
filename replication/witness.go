package replication

import (
	"context"
	"errors"
	"io"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// witness is the target of a node without a database. Its copy has no parts,
// and its replica is at whatever position the journal is.
type witness struct{}

func (*witness) Recover(_ context.Context, history stream.History, _ *watchdog.Work) (Holding, error) {
	if head := history.Head().Position; !head.IsZero() {
		return Holding{Contents: Replica, Position: head}, nil
	}
	return Holding{Contents: Empty}, nil
}

func (*witness) Apply(_ context.Context, transactions stream.Reader, applied func(stream.Position), _ *watchdog.Work) error {
	var last stream.Position
	for {
		commit, err := transactions.Next()
		if err == nil {
			last = commit.Position
			continue
		}
		if !last.IsZero() {
			applied(last)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
}

func (*witness) Finish(_ context.Context, _ stream.History, end stream.Position, _ *watchdog.Work) (stream.Position, error) {
	return end, nil
}

func (*witness) OpenPart(context.Context, int, *watchdog.Work) (copy.PartWriter, error) {
	return nil, errWitness
}

func (*witness) Begin(context.Context, copy.Plan, copy.Reason, *watchdog.Work) error { return nil }
func (*witness) Basis(context.Context, *watchdog.Work) ([]byte, error)               { return nil, nil }
func (*witness) SetAside() []SetAside                                                { return nil }
func (*witness) Close() error                                                        { return nil }

// witnessStart returns where a witness's journal begins. Its journal is of use
// only to a voter that it reaches back to, so that is the position of the
// hindmost, if it is still kept. A witness that is past the fork starts no
// earlier than that, or it would hold less than it has acknowledged.
func (p *primary) witnessStart(why copy.Reason) stream.Position {
	record, start := p.cluster.record(), p.journal.Head().Position
	earlier := []stream.Position{record.Fork.Position}
	p.mu.Lock()
	for _, peer := range p.peers {
		if why != copy.ReasonDiverged && peer.member.Voter && !peer.member.Witness && peer.held.Whole {
			earlier = append(earlier, peer.held.Position)
		}
	}
	p.mu.Unlock()
	if len(earlier) > 1 {
		earlier = earlier[1:] // the fork stands in only for voters not yet heard from
	}
	for _, at := range earlier {
		if at.Offset < start.Offset && p.journal.Contains(at) == nil {
			start = at
		}
	}
	return start
}

// nothingToCopy is the source of a witness's copy.
type nothingToCopy struct{ start stream.Position }

func (n nothingToCopy) Plan(context.Context, string, *watchdog.Work) (copy.Plan, error) {
	return copy.Plan{Start: n.start, Parallel: 1}, nil
}

func (nothingToCopy) Read(context.Context, copy.Request, func([]byte, copy.Progress) error, *watchdog.Work) error {
	return errWitness
}

func (nothingToCopy) End(_ context.Context, cursor copy.Cursor, _ *watchdog.Work) (stream.Position, error) {
	return cursor.Plan.Start, nil
}
