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

// nothingToCopy is the source of a witness's copy. It starts at the head, so a
// witness's position never falls behind one that it has acknowledged.
type nothingToCopy struct{ history stream.History }

func (n nothingToCopy) Plan(context.Context, string, *watchdog.Work) (copy.Plan, error) {
	return copy.Plan{Start: n.history.Head().Position, Parallel: 1}, nil
}

func (nothingToCopy) Read(context.Context, copy.Request, func([]byte, copy.Progress) error, *watchdog.Work) error {
	return errWitness
}

func (nothingToCopy) End(_ context.Context, cursor copy.Cursor, _ *watchdog.Work) (stream.Position, error) {
	return cursor.Plan.Start, nil
}
