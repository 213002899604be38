package replication

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// maxFlushes bounds the flushes that one standby may have waiting. It asks for
// one at a time.
const maxFlushes = 4

// peerSession is the primary's end of one control link, and owns the data
// links that come and go under it.
type peerSession struct {
	primary *primary
	peer    *peer
	hello   hello
	control *wire.Link
	crew    *crew
	log     *slog.Logger
	// began is when the welcome was made, and found the journal's head then.
	began time.Time
	found stream.Position

	flushes     chan uint64
	data        restarter
	verifying   restarter
	repaced     wake.Signal
	heartbeats  atomic.Int64
	handingOver atomic.Bool
}

// run serves the control link until it ends. The welcome was its first push.
func (s *peerSession) run(told welcome) {
	p := s.primary
	s.control.CloseWith(s.crew.ctx)
	s.log.Info("standby connected", "address", s.control.RemoteAddr().String())

	// A standby that is paused for backpressure is silent on the data link, but
	// not here. So this one guard stands for both links.
	idle := watchdog.NewIdle(
		func() time.Duration { return p.tuning().Idle },
		func() time.Duration { return max(p.tuning().Idle, p.tuning().CopyIdle) })
	s.control.OnBytes(idle.Feed)
	s.crew.run(idle.Run)
	s.crew.run(func(ctx context.Context) error { return s.keepAlive(ctx, s.control) })
	s.crew.run(func(ctx context.Context) error { return s.push(ctx, told.Report, told.Record.Version) })
	s.crew.run(func(context.Context) error { return s.listen(idle) })
	s.crew.run(s.answerFlushes)
	s.crew.run(func(ctx context.Context) error {
		return p.retuned.Until(ctx, func() bool { s.repaced.Notify(); return false })
	})

	err := s.crew.wait()
	p.leave(s)
	if p.crew.ctx.Err() == nil {
		s.log.Info("standby disconnected", "cause", err.Error())
	}
}

func (s *peerSession) pace() pace {
	s.primary.mu.Lock()
	defer s.primary.mu.Unlock()
	return s.primary.tuning().pace().meet(s.peer.ack.Pace)
}

func (s *peerSession) keepAlive(ctx context.Context, link *wire.Link) error {
	return link.KeepAlive(ctx, func() (time.Duration, <-chan struct{}) {
		repaced := s.repaced.Next()
		return s.pace().Ping, repaced
	})
}

var errNotServing = errors.New("this node has no lease")

// push sends reports, and NOPs when there is nothing to report.
func (s *peerSession) push(ctx context.Context, told report, version uint64) error {
	p := s.primary
	for pusher := ha.NewPusher(s.began); ; {
		moved, changed, repaced, decided := p.journal.Changed(), p.changed.Next(), s.repaced.Next(), p.cluster.changed.Next()
		now, record := p.report(), p.cluster.record()
		news := now != told || record.Version != version
		what, wait := pusher.Next(s.pace().Heartbeat, news, time.Now())
		m := push{Sent: time.Since(s.began)}
		if !p.serving() {
			return errNotServing
		}

		switch what {
		case ha.PushReport:
			if m.Report, told = &now, now; record.Version != version {
				m.Record, version = &record, record.Version
			}
		case ha.PushNOP:
			s.heartbeats.Add(1)
		case ha.PushNothing:
			if news {
				moved, changed = nil, nil // a report is due, and more news won't hasten it
			}
			select {
			case <-time.After(wait):
			case <-moved:
			case <-changed:
			case <-repaced:
			case <-decided:
			case <-ctx.Done():
				return nil
			}
			continue
		}
		if err := send(s.control, kindPush, m); err != nil {
			return err
		}
	}
}

func (s *peerSession) listen(idle *watchdog.Idle) error {
	for limits := only(kindAck, kindHeld, kindFlush, kindHandover); ; {
		kind, body, err := s.control.Receive(limits)
		switch {
		case err != nil:
		case kind == kindAck:
			err = handle(body, func(a ack) error {
				idle.SetCopying(a.Status.State == StateCopying || a.Status.State == StateFinishing)
				return s.acknowledged(a)
			})
		case kind == kindHeld:
			err = handle(body, s.holds)
		case kind == kindFlush:
			err = handle(body, s.queueFlush)
		case !s.handingOver.Swap(true):
			s.crew.run(s.answerHandover)
		}
		if err != nil {
			return err
		}
	}
}

func (s *peerSession) acknowledged(a ack) error {
	p := s.primary
	if a.Promise.Sent > time.Since(s.began) {
		return fmt.Errorf("%w: an answer to a push that was never sent", wire.ErrBadFrame)
	}
	if a.Record != nil {
		p.cluster.learn(*a.Record)
	}
	p.cluster.promised(s.hello.Member.ID, p.epoch, s.began.Add(a.Promise.Sent), a.Promise.Length)
	p.mu.Lock()
	before, first := s.peer.ack, s.peer.acked.Before(s.began)
	if s.peer.session == s {
		s.peer.ack, s.peer.acked = a, time.Now()
	}
	p.mu.Unlock()
	if first {
		p.joined.Notify()
	}
	if a.Pace != before.Pace {
		s.repaced.Notify()
	}
	return nil
}

// holds takes in what the standby has, if that is of this history.
func (s *peerSession) holds(h held) error {
	p := s.primary
	if p.journal.Contains(h.Position) != nil {
		h = held{}
	}
	p.mu.Lock()
	s.peer.held = h
	p.mu.Unlock()
	p.heldMoved.Notify()
	return nil
}

func (s *peerSession) queueFlush(f flush) error {
	select {
	case s.flushes <- f.ID:
		return nil
	default:
		return errors.New("the standby asked for too many flushes at once")
	}
}

func (s *peerSession) answerFlushes(ctx context.Context) error {
	for {
		select {
		case id := <-s.flushes:
			head, err := s.primary.flush(ctx)
			if err == nil {
				err = send(s.control, kindFlushed, flush{ID: id, Head: head})
			}
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return nil
		}
	}
}
