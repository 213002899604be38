package replication

import (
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

// ackGap is the least time between two acknowledgements.
const ackGap = 50 * time.Millisecond

// controlLink is a standby's session with a primary. It ends when the
// controller gives the primary up, and takes its data link with it.
type controlLink struct {
	standby  *Standby
	id       string
	address  string
	cluster  stream.ClusterID
	link     *wire.Link
	liveness *ha.Session
	crew     *crew
	pushed   wake.Signal

	// Guarded by Standby.mu.
	flushAsked uint64
	flushed    flush
}

func (c *controlLink) alive() bool { return c != nil && c.crew.ctx.Err() == nil }

// openControl connects to the primary at an address. The link lasts no longer than life.
func (s *Standby) openControl(ctx, life context.Context, address string) (*controlLink, error) {
	c := &controlLink{standby: s, id: rand.Text(), address: address}
	link, w, err := dial(ctx, s.opts.Options, s.tuning(), address, s.opts.DialTLS,
		hello{Purpose: purposeControl, Session: c.id})
	if err != nil {
		return nil, err
	}
	c.link, c.cluster = link, w.Report.Head.Cluster
	if err := s.checkCluster(s.replica.look(), c.cluster); err != nil {
		link.Close()
		return nil, err
	}

	c.crew = newCrew(life)
	link.CloseWith(c.crew.ctx)
	c.liveness = s.controller.Follow(c.lost)
	link.OnFrame(func(wire.Kind) { c.liveness.Heard() })
	s.update(func() { s.control, s.primary = c, w.Name })
	s.reported(w.Report)
	s.log.Info("connected", "peer", w.Name, "address", redact(address), "epoch", w.Report.Head.Epoch)

	for _, task := range []func(context.Context) error{
		c.listen, c.acknowledge, func(ctx context.Context) error { return link.KeepAlive(ctx, nil) },
	} {
		// Only the controller ends the session, so that there is one event.
		c.crew.run(func(ctx context.Context) error {
			if err := task(ctx); ctx.Err() == nil {
				c.liveness.Closed(err)
			}
			return nil
		})
	}
	return c, nil
}

// checkCluster refuses to follow a cluster other than the one whose data is here.
func (s *Standby) checkCluster(v view, cluster stream.ClusterID) error {
	if ours := v.cluster(); ours != "" && ours != cluster && !s.opts.Overwrite {
		return notOurs(fmt.Sprintf("it belongs to another cluster, %s, and the primary's is %s", ours, cluster))
	}
	return nil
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
	s.changed.Notify()
}

func (c *controlLink) listen(context.Context) error {
	s := c.standby
	for limits := only(kindNOP, kindReport, kindFlushed); ; {
		kind, body, err := c.link.Receive(limits)
		switch {
		case err != nil:
		case kind == kindReport:
			err = handle(body, func(r report) error { s.reported(r); return nil })
		case kind == kindFlushed:
			err = handle(body, func(f flush) error { s.update(func() { c.flushed = f }); return nil })
		}
		if err != nil {
			return err
		}
		c.pushed.Notify()
	}
}

// reported takes in where the primary stands.
func (s *Standby) reported(r report) {
	s.update(func() {
		if r.Head.Offset < s.report.Head.Offset {
			s.lag = lagClock{}
		}
		s.report = r
		s.lag.saw(r.Head.Offset, time.Now())
		if s.receiver != nil {
			s.receiver.reviewStream(r.Head)
		}
	})
}

// acknowledge tells the primary where this node stands, after each push and each change.
func (c *controlLink) acknowledge(ctx context.Context) error {
	s := c.standby
	for {
		pushed, changed, applied := c.pushed.Next(), s.changed.Next(), s.replica.changed.Next()
		synced, retuned := s.journal.Changed(), s.retuned.Next()
		if err := send(c.link, kindAck, s.ack()); err != nil {
			return err
		}
		select {
		case <-pushed:
		case <-changed:
		case <-applied:
		case <-synced:
		case <-retuned:
		case <-ctx.Done():
		}
		// Waiting after the change, not after the send, keeps this off the
		// processor while that change is on its way to readers.
		if err := wake.After(ctx, min(ackGap, s.tuning().Heartbeat.Interval/4)); err != nil {
			return err
		}
	}
}

var errNoPrimary = errors.New("the primary is not connected")

// flush returns a position that has all that the primary has committed by now.
func (s *Standby) flush(ctx context.Context, c *controlLink) (stream.Position, error) {
	done, err := s.flushing.enter(ctx)
	if err != nil {
		return stream.Position{}, err
	}
	defer done()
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
