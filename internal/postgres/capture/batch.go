package capture

import (
	"context"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/replagent/replagent/internal/postgres/codec"
)

const commitMessage = 'C'

// batch is what one read from the slot brought.
type batch struct {
	// messages are pgoutput's, each after its length.
	messages []byte
	commits  int
	// reached is a place in the WAL before which every commit has been sent.
	reached pglogrepl.LSN
	// reply is set if the server waits to hear how far we are.
	reply bool
	// patience is how long its commits may wait for later ones.
	patience time.Duration
	// taken, if there is one, is closed once the batch is in the journal.
	taken chan struct{}
}

func (b *batch) add(message []byte) (commit bool) {
	b.messages = codec.AppendBytes(b.messages, message)
	if commit = len(message) > 0 && message[0] == commitMessage; commit {
		b.commits++
	}
	return commit
}

// readCommit returns the end and the time of a commit record, from what follows its kind.
func readCommit(r *codec.Reader) (end pglogrepl.LSN, at uint64) {
	r.Take(9) // flags, and where the record starts
	return pglogrepl.LSN(r.Fixed(8)), r.Fixed(8)
}

// handOver waits for a batch with a huge value to be taken, so that the queue never holds two.
func handOver(ctx context.Context, next *batch, batches chan<- batch) error {
	full := *next
	if full.commits == 0 && full.reached == 0 && len(full.messages) < shortRead {
		return nil // the rest of the transaction is on its way
	}
	*next = batch{messages: make([]byte, 0, min(len(full.messages)*5/4, socketBuffer))}
	if len(full.messages) > 4*socketBuffer {
		full.taken = make(chan struct{})
	}
	select {
	case batches <- full:
	case <-ctx.Done():
	}
	if full.taken != nil {
		select {
		case <-full.taken:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
