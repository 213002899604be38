package replication

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/journal"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// failureLinger is how long a link stays open for the standby to read why it
// is being closed.
const failureLinger = 5 * time.Second

// sender is the primary's end of one data link.
type sender struct {
	*peerSession
	link    *wire.Link
	journal *journal.Journal
	tasks   *crew
	work    watchdog.Work
	resumes chan resume
	bases   chan []byte
}

// serveData serves a data link until it ends, in place of any earlier one.
func (s *peerSession) serveData(link *wire.Link) {
	s.data.restart(errReplaced)
	d := &sender{
		peerSession: s, link: link, journal: s.primary.journal, tasks: s.data.begin(s.crew.ctx),
		resumes: make(chan resume, 1), bases: make(chan []byte, 1),
	}
	defer link.CloseWith(d.tasks.ctx)()
	d.tasks.run(func(ctx context.Context) error { return s.keepAlive(ctx, link) })
	d.tasks.run(func(context.Context) error { return d.listen() })
	d.run(d.start)
	s.log.Debug("data link closed", "cause", d.tasks.wait().Error())
}

// run starts a task whose failure the standby is told of.
func (d *sender) run(task func(context.Context) error) {
	d.tasks.run(func(ctx context.Context) error {
		err := task(ctx)
		if err == nil || ctx.Err() != nil || errors.Is(err, wire.ErrClosed) {
			return err
		}
		d.log.Warn("cannot serve the standby", "error", err)
		linger := time.AfterFunc(failureLinger, func() { d.tasks.end(err) })
		defer linger.Stop()
		if send(d.link, kindFailure, failure{Error: errorText(err), StalePlan: errors.Is(err, copy.ErrStalePlan)}) == nil {
			<-ctx.Done()
		}
		return err
	})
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
	} else if errors.Is(err, stream.ErrTrimmed) {
		reason = copy.ReasonBehind
	}
	d.log.Warn("the standby needs a resync", "position", from.String(), "cause", err.Error())
	return d.copy(ctx, nil, stream.Position{}, reason)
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

	for sent := int64(0); ; {
		moved := d.journal.Changed()
		run, err := batches.Next()
		switch {
		case errors.Is(err, io.EOF):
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
		sent++
	}
}
