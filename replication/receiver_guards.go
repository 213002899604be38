package replication

import (
	"context"
	"time"

	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// startGuards starts the three guards of a data link, and says what feeds each.
func (r *receiver) startGuards() {
	s := r.standby
	threshold := func(firings *watchdog.Escalation[arrival], setting func(*Tuning) time.Duration) watchdog.Threshold {
		return func() time.Duration { return firings.Scale(setting(s.tuning()), s.arrival()) }
	}
	r.idle = watchdog.NewIdle(
		threshold(&s.idleFirings, func(t *Tuning) time.Duration { return t.Idle }),
		threshold(&s.idleFirings, func(t *Tuning) time.Duration { return t.CopyIdle }))
	r.copyGuard = watchdog.NewGuard(watchdog.ErrCopyStalled,
		threshold(&s.copyFirings, func(t *Tuning) time.Duration { return t.CopyStall }))
	r.streamWait = watchdog.NewGuard(watchdog.ErrStreamStalled,
		threshold(&s.streamFirings, func(t *Tuning) time.Duration { return t.StreamStall }))
	r.streamWait.Arm() // for the answer to our resume

	r.link.OnBytes(r.idle.Feed)
	r.link.OnFrame(func(kind wire.Kind) {
		r.control.liveness.Heard()
		switch {
		case kind == kindBatches:
			r.streamWait.Feed()
		case isCopyFrame(kind) && kind != kindWork: // work counts only if it moves
			r.copyGuard.Feed()
		}
	})
	for _, guard := range r.guards() {
		r.crew.run(guard.Run)
	}
	r.crew.run(func(ctx context.Context) error {
		return s.retuned.Until(ctx, func() bool {
			for _, guard := range r.guards() {
				guard.Review()
			}
			return false
		})
	})
}

func (r *receiver) guards() [3]*watchdog.Guard {
	return [...]*watchdog.Guard{r.idle.Guard, r.copyGuard, r.streamWait}
}

// pause charges nothing to the primary while this node is not reading. The
// replica has a guard of its own for that time.
func (r *receiver) pause() (resume func()) {
	for _, guard := range r.guards() {
		guard.Pause()
	}
	return func() {
		for _, guard := range r.guards() {
			guard.Resume()
		}
	}
}

// enter moves to a phase, and sets the guards for it.
func (r *receiver) enter(next phase) {
	s := r.standby
	s.update(func() {
		r.phase, r.remote.WaitingOn = next, ""
		r.idle.SetCopying(next == phaseCopy || next == phaseFinish)
		r.copyGuard.Disarm()
		r.streamWait.Disarm()
		if next == phaseCopy {
			r.copyGuard.Arm()
		}
		r.reviewStream(s.report.Head)
		s.candidacy = candidacy{} // the journal may be about to change
		if next == phaseStream {
			s.linkError = nil
		}
	})
	if next == phaseStream {
		s.log.Info("streaming", "position", s.journal.Tail().String())
	}
}

// reviewStream keeps the stream guard armed just while the primary is known to
// be ahead. During a copy it stays off: the journal shares the link with the
// chunks, and the copy has its own guard. The caller holds standby.mu.
func (r *receiver) reviewStream(head stream.Position) {
	switch {
	case r.phase != phaseFinish && r.phase != phaseStream:
	case head.Offset > r.standby.journal.Tail().Offset:
		r.streamWait.Arm()
	default:
		r.streamWait.Disarm()
	}
}
