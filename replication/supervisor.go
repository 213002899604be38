package replication

import (
	"context"
	"time"

	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// progress is all that the supervisor accepts as a sign of life. Frames are
// not among it: they can flow while nothing is kept.
type progress struct {
	local      effort
	journal    stream.Offset
	remoteWork uint64
}

// supervise is the last net. It trusts no session, and when there is work to
// do and none gets done, it restarts both the links and the local work.
func (s *standby) supervise(ctx context.Context) error {
	var firings watchdog.Escalation[place]
	threshold := func() time.Duration { return firings.Scale(s.tuning().Supervisor, s.replica.look().place()) }
	for {
		err := watchdog.Supervise(ctx, watchdog.ErrNoProgress, threshold, s.observe)
		if err == nil {
			return nil
		}
		firings.Fired(s.replica.look().place())
		s.supervisorFired(err)
		s.replica.engine.restart(err)
	}
}

func (s *standby) supervisorFired(err error) {
	s.update(func() { s.reconnects[CauseSupervisor]++ })
	s.attempt.restart(err)
}

func (s *standby) observe() (p progress, busy bool) {
	v, head := s.replica.look(), s.journal.Head().Position
	p.local = s.replica.effort()
	// The journal counts only while it is what the database is waiting for.
	// Otherwise a busy primary would hide a stuck cursor or a stuck apply.
	if s.replica.starved() || (!v.whole() && head.Offset < v.end.Offset) {
		p.journal = s.journal.Tail().Offset
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.control.alive() {
		return p, false // there is no session to distrust, and dialling has its deadline
	}
	waiting := s.replica.work.WaitingOn() != ""
	if s.receiver != nil {
		p.remoteWork = s.receiver.remote.Count
		waiting = waiting || s.receiver.remote.WaitingOn != ""
	}
	caughtUp := s.following(v) && v.holding.Position.Offset >= max(s.report.Head.Offset, head.Offset)
	// A replica that has stopped on an error is loud already, and is being retried.
	return p, !caughtUp && !waiting && v.err == nil
}
