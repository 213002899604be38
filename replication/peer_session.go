package replication

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/watchdog"
)

// maxFlushes bounds the flushes that one standby may have waiting. It asks for
// one at a time.
const maxFlushes = 4

// peerSession is the primary's end of one control link, and owns the data
// links that come and go under it.
type peerSession struct {
	primary *Primary
	peer    *peer
	hello   hello
	control *wire.Link
	crew    *crew
	log     *slog.Logger

	flushes    chan uint64
	data       restarter
	verifying  restarter
	repaced    wake.Signal
	heartbeats atomic.Int64
}

// run serves the control link until it or ctx ends. The welcome has told the
// standby the first report.
func (s *peerSession) run(ctx context.Context, told report) {
	p := s.primary
	defer context.AfterFunc(ctx, func() { s.crew.end(context.Cause(ctx)) })()
	defer s.control.CloseWith(s.crew.ctx)()
	s.log.Info("standby connected", "address", s.control.RemoteAddr().String())

	// A standby that is paused for backpressure is silent on the data link, but
	// not here. So this one guard stands for both links.
	idle := watchdog.NewIdle(
		func() time.Duration { return p.tuning().Idle },
		func() time.Duration { return max(p.tuning().Idle, p.tuning().CopyIdle) })
	s.control.OnBytes(idle.Feed)
	s.crew.run(idle.Run)
	s.crew.run(func(ctx context.Context) error { return s.keepAlive(ctx, s.control) })
	s.crew.run(func(ctx context.Context) error { return s.push(ctx, told) })
	s.crew.run(func(context.Context) error { return s.listen(idle) })
	s.crew.run(s.answerFlushes)
	s.crew.run(func(ctx context.Context) error {
		return p.retuned.Until(ctx, func() bool { s.repaced.Notify(); return false })
	})

	err := s.crew.wait()
	p.leave(s)
	if ctx.Err() == nil {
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

// push sends reports, and NOPs when there is nothing to report.
func (s *peerSession) push(ctx context.Context, told report) error {
	p := s.primary
	for pusher := ha.NewPusher(time.Now()); ; {
		moved, changed, repaced := p.journal.Changed(), p.changed.Next(), s.repaced.Next()
		now := p.report()
		what, wait := pusher.Next(s.pace().Heartbeat, now != told, time.Now())

		var err error
		switch what {
		case ha.PushReport:
			told, err = now, send(s.control, kindReport, now)
		case ha.PushNOP:
			s.heartbeats.Add(1)
			err = s.control.Send(kindNOP, nil, wire.Mode{})
		case ha.PushNothing:
			if now != told {
				moved, changed = nil, nil // a report is due, and more news won't hasten it
			}
			select {
			case <-time.After(wait):
			case <-moved:
			case <-changed:
			case <-repaced:
			case <-ctx.Done():
				return nil
			}
		}
		if err != nil {
			return err
		}
	}
}

func (s *peerSession) listen(idle *watchdog.Idle) error {
	for limits := only(kindAck, kindFlush); ; {
		kind, body, err := s.control.Receive(limits)
		if err != nil {
			return err
		}
		if kind == kindAck {
			err = handle(body, func(a ack) error {
				idle.SetCopying(a.Status.State == StateCopying || a.Status.State == StateFinishing)
				s.acknowledged(a)
				return nil
			})
		} else {
			err = handle(body, func(f flush) error {
				select {
				case s.flushes <- f.ID:
					return nil
				default:
					return errors.New("the standby asked for too many flushes at once")
				}
			})
		}
		if err != nil {
			return err
		}
	}
}

func (s *peerSession) acknowledged(a ack) {
	p := s.primary
	p.mu.Lock()
	before := s.peer.ack
	if s.peer.session == s {
		s.peer.ack, s.peer.acked = a, time.Now()
	}
	p.mu.Unlock()
	if a.Pace != before.Pace {
		s.repaced.Notify()
	}
	if a.Durable != before.Durable {
		p.changed.Notify()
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
