package replication

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/replication/stream"
)

// controlLink is a standby's session with a primary. It ends when the
// controller gives the primary up, and takes its data link with it.
type controlLink struct {
	standby  *standby
	id       string
	address  string
	cluster  stream.ClusterID
	epoch    stream.Epoch
	link     *wire.Link
	liveness *ha.Session
	crew     *crew
	pushed   wake.Signal

	// Guarded by standby.mu.
	flushAsked uint64
	flushed    flush
	promise    promise
	shown      ha.Record // the primary's
	// handover is set while this node asks to be the primary, and refusal is the answer.
	handover bool
	refusal  error
}

func (c *controlLink) alive() bool { return c != nil && c.crew.ctx.Err() == nil }

// openControl connects to the primary at an address. The link lasts no longer than life.
func (s *standby) openControl(ctx, life context.Context, address string) (*controlLink, welcome, error) {
	c := &controlLink{standby: s, id: rand.Text(), address: address}
	link, w, err := s.dial(ctx, address, hello{Purpose: purposeControl, Session: c.id})
	if w.Record.Cluster != "" && !errors.Is(err, ErrFatal) && !errors.Is(err, errSelf) {
		// Even a node that refuses says who the primary is.
		err = cmp.Or(s.join(address, w.Record), err)
	}
	if known := s.cluster.record(); err == nil && (w.Record.Epoch != known.Epoch || w.Member.ID != known.Primary) {
		err = fmt.Errorf("%s is the primary of epoch %d, which is over", w.Member.Name, w.Record.Epoch)
	}
	if err != nil {
		if link != nil {
			link.Close()
		}
		return nil, w, err
	}
	c.link, c.cluster, c.epoch, c.shown = link, w.Record.Cluster, w.Record.Epoch, w.Record

	c.crew = newCrew(life)
	link.CloseWith(c.crew.ctx)
	c.liveness = s.controller.Follow(c.lost)
	link.OnFrame(func(wire.Kind) { c.liveness.Heard() })
	s.update(func() { s.control, s.primaryName = c, w.Member.Name })
	s.reported(w.Report)
	c.pushedAt(0)
	s.log.Info("connected", "peer", w.Member.Name, "address", redact(address), "epoch", c.epoch)
	s.noteRole(func() { s.lostPrimary = false })

	for _, task := range []func(context.Context) error{
		c.listen, c.acknowledge, c.confirm, func(ctx context.Context) error { return link.KeepAlive(ctx, nil) },
	} {
		// Only the controller ends the session, so that there is one event.
		c.crew.run(func(ctx context.Context) error {
			if err := task(ctx); ctx.Err() == nil {
				c.liveness.Closed(err)
			}
			return nil
		})
	}
	return c, w, nil
}

// lost is the controller's one event for this session.
func (c *controlLink) lost(loss *ha.LossError) {
	s := c.standby
	if !c.alive() {
		return
	}
	cause := causeOf(loss)
	s.log.Warn("primary lost", "cause", cause, "threshold", loss.Timeout, "silence", loss.Silence, "error", loss)
	if cause == CauseHeartbeat {
		s.update(func() { s.reconnects[cause]++ })
	}
	c.crew.end(loss)
	s.noteRole(func() { s.lostPrimary = true })
	s.changed.Notify()
}

func (c *controlLink) listen(context.Context) error {
	s := c.standby
	for limits := only(kindPush, kindFlushed, kindHandoverFailed, kindDismissed); ; {
		kind, body, err := c.link.Receive(limits)
		switch {
		case err != nil:
		case kind == kindPush:
			err = handle(body, c.push)
		case kind == kindFlushed:
			err = handle(body, func(f flush) error { s.update(func() { c.flushed = f }); return nil })
		case kind == kindHandoverFailed:
			err = handle(body, func(f failure) error { s.update(func() { c.refusal = errors.New(f.Error) }); return nil })
		case kind == kindDismissed:
			s.life.restart(fmt.Errorf("%w: this node was removed from its cluster: start it again to rejoin", ErrFatal))
		}
		if err != nil {
			return err
		}
	}
}

func (c *controlLink) push(p push) error {
	if p.Record != nil {
		c.standby.update(func() { c.shown = *p.Record })
	}
	// The primary shows each record once, and the disk may have refused it then.
	c.standby.cluster.learn(c.shown)
	if p.Report != nil {
		c.standby.reported(*p.Report)
	}
	c.pushedAt(p.Sent)
	return nil
}

// pushedAt makes the promise that answers a push, and sets the stream guard by it.
func (c *controlLink) pushedAt(sent time.Duration) {
	s := c.standby
	length := s.cluster.promise(c.epoch)
	s.mu.Lock()
	c.promise = promise{Sent: sent, Length: length}
	// Even a push with no report does, since the journal here can go back.
	if s.receiver != nil {
		s.receiver.reviewStream(s.report.Head)
	}
	s.mu.Unlock()
	c.pushed.Notify()
}

// reported takes in where the primary stands.
func (s *standby) reported(r report) {
	s.replica.awaited.Store(r.Awaited && s.self.Voter)
	s.update(func() {
		if r.Head.Offset < s.report.Head.Offset {
			s.lag = lagClock{}
		}
		s.report = r
		s.lag.saw(r.Head.Offset, time.Now())
	})
}

var errNoPrimary = errors.New("the primary is not connected")

// flush returns a position that has all that the primary has committed by now.
func (s *standby) flush(ctx context.Context, c *controlLink) (stream.Position, error) {
	if err := s.flushing.Take(ctx); err != nil {
		return stream.Position{}, err
	}
	defer s.flushing.Leave()
	var answer flush
	answered := func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		answer = c.flushed
		return answer.ID == c.flushAsked || !c.alive()
	}
	// A caller that gave up may have left a question unanswered.
	if err := s.changed.Until(ctx, answered); err != nil {
		return stream.Position{}, err
	}
	id := answer.ID + 1
	s.update(func() { c.flushAsked = id })
	if send(c.link, kindFlush, flush{ID: id}) != nil {
		return stream.Position{}, errNoPrimary
	}
	if err := s.changed.Until(ctx, answered); err != nil {
		return stream.Position{}, err
	}
	if answer.ID != id {
		return stream.Position{}, errNoPrimary
	}
	return answer.Head, nil
}
