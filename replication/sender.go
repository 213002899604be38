package replication

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/journal"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/replication/stream"
)

// sender is the primary's end of one data link.
type sender struct {
	*service
	journal *journal.Journal
	resumes chan resume
	bases   chan []byte
}

// serveData serves a data link until it ends, in place of any earlier one.
func (s *peerSession) serveData(link *wire.Link) {
	d := &sender{
		service: s.openService(link, &s.data), journal: s.primary.journal,
		resumes: make(chan resume, 1), bases: make(chan []byte, 1),
	}
	d.tasks.run(func(context.Context) error { return d.listen() })
	d.run(d.start)
	s.log.Debug("data link closed", "cause", d.tasks.wait().Error())
}

// listen reads the two things that a standby says here, and its receipts.
func (d *sender) listen() error {
	d.link.OnFrame(func(wire.Kind) { d.work.Advance(1) }) // a large basis is slow on a slow link
	_, body, err := d.link.Receive(only(kindResume))
	if err == nil {
		err = handle(body, func(r resume) error { d.resumes <- r; return nil })
	}
	if err == nil {
		_, body, err = d.link.Receive(only(kindCopyReady))
	}
	if err == nil {
		d.bases <- append([]byte(nil), body...)
		_, _, err = d.link.Receive(only())
	}
	return err
}

// start decides between streaming, resuming a copy and starting one.
func (d *sender) start(ctx context.Context) error {
	var r resume
	select {
	case r = <-d.resumes:
	case <-ctx.Done():
		return nil
	}
	if err := d.primary.opened(ctx); err != nil {
		return err
	}
	if r.NeedsCopy != "" {
		return d.copy(ctx, nil, stream.Position{}, r.NeedsCopy)
	}

	// An unfinished transaction is resumed if we have it, and dropped if not.
	from := r.Tail
	err := d.journal.Contains(from)
	if errors.Is(err, stream.ErrUnknown) {
		from = r.Head
		err = d.journal.Contains(from)
	}
	switch {
	case err == nil && r.Cursor != nil:
		return d.copy(ctx, r.Cursor, from, "")
	case err == nil:
		d.peer.backlog.Release()
		if err := send(d.link, kindStreamStart, streamStart{From: from, Age: d.age(r.Head)}); err != nil {
			return err
		}
		return d.stream(ctx, from)
	case !errors.Is(err, stream.ErrTrimmed) && !errors.Is(err, stream.ErrUnknown):
		return fmt.Errorf("look for %s in the journal: %w", from, err)
	}

	reason := copy.ReasonDiverged
	if r.Cursor != nil {
		reason = copy.ReasonEmpty
	} else if errors.Is(err, stream.ErrTrimmed) && !d.mayBePastAFork(r.Head) {
		reason = copy.ReasonBehind
	}
	d.log.Warn("the standby needs a resync", "position", from.String(), "cause", err.Error())
	return d.copy(ctx, nil, stream.Position{}, reason)
}

// mayBePastAFork reports whether a position may have commits that a later
// epoch went on without.
func (d *sender) mayBePastAFork(at stream.Position) bool {
	fork := d.primary.cluster.record().Fork.Position
	return at.Epoch < d.primary.epoch && (at.Epoch != fork.Epoch || at.Offset > fork.Offset)
}

// age returns how long ago the first transaction after a position was
// committed. It only seeds a figure in status, so any failure is zero.
func (d *sender) age(after stream.Position) time.Duration {
	transactions, err := d.journal.Open(after)
	if err != nil {
		return 0
	}
	defer transactions.Close()
	commit, err := transactions.Next()
	if err != nil {
		return 0
	}
	return max(time.Since(commit.Time), 0)
}

// stream sends the journal after a position, as it is stored and for ever.
func (d *sender) stream(ctx context.Context, from stream.Position) error {
	batches, err := d.journal.OpenBatches(from)
	if err != nil {
		return fmt.Errorf("read the journal after %s: %w", from, err)
	}
	defer batches.Close()

	var last time.Time
	for sent := int64(0); ; {
		moved := d.journal.Changed()
		run, err := batches.Next()
		switch {
		case errors.Is(err, io.EOF):
			if rest := d.gap() - time.Since(last); rest > 0 && wake.After(ctx, rest) != nil {
				return nil
			}
			select {
			case <-moved:
				continue
			case <-ctx.Done():
				return nil
			}
		case err != nil:
			return fmt.Errorf("read the journal: %w", err)
		case d.primary.opts.Fault.strikes(false, sent):
			d.log.Warn("test fault struck", "kind", FaultStreamStall)
			return nil
		}
		if err := d.link.Send(kindBatches, run, wire.Mode{Packed: true, Bulk: true}); err != nil {
			return err
		}
		sent, last = sent+1, time.Now()
	}
}

// Each standby beyond fewStandbys adds gapStep, up to maxGap, to the time between two sends to any of them.
const fewStandbys, gapStep, maxGap = 2, 2 * time.Millisecond, 10 * time.Millisecond

// gap returns how long commits gather after a send, so that what many standbys cost
// the primary does not rise with the rate of commits. Those that wait for this one never do.
func (d *sender) gap() time.Duration {
	p := d.primary
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.condition.awaited && d.peer.member.Voter {
		return 0
	}
	return min(time.Duration(max(p.present-fewStandbys, 0))*gapStep, maxGap)
}
