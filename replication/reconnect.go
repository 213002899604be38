package replication

import (
	"context"
	"errors"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// arrival is how far data has durably come over the link: the cursor during a
// copy, and the journal's end after it.
type arrival struct {
	contents Contents
	copy     place
	journal  stream.Offset
}

func (s *standby) arrival() arrival {
	v := s.replica.look()
	if v.holding.Contents == Partial && !v.copy.complete() {
		return arrival{contents: Partial, copy: v.place()}
	}
	return arrival{contents: v.holding.Contents, journal: s.journal.Tail().Offset}
}

// keepConnected is the one reconnect loop. However a link ends, it comes back
// here, and the next attempt starts from what is durable.
func (s *standby) keepConnected(ctx context.Context) error {
	var (
		attempts retry
		control  *controlLink
		way      way
	)
	defer func() { control.close(nil) }()
	// A database that is going to be refused is refused before the primary hears of it.
	if err := s.replica.changed.Until(ctx, func() bool { v := s.replica.look(); return v.known || v.err != nil }); err != nil {
		return err
	}
	for last := s.arrival(); ; {
		attempt, known := s.attempt.begin(ctx), s.cluster.record()
		var err error
		if !control.alive() {
			control.close(nil)
			control, err = s.findPrimary(attempt.ctx, ctx, &way)
		}
		ended := outcome{phase: phaseDial}
		if err == nil {
			ended, err = s.receive(attempt, control)
			known = s.cluster.record()
		}
		attempt.end(err)
		switch {
		case ctx.Err() != nil || errors.Is(err, ErrFatal):
			return err
		case errors.Is(err, errNewEpoch):
			attempts = retry{}
			continue
		case errors.Is(err, watchdog.ErrNoProgress) || (ended.phase == phaseDial && !errors.As(err, new(*localError))):
			// The control link may be the wedged one, or one that the primary has forgotten.
			control.close(err)
		}

		// Chunks that are still being committed count as this attempt's progress.
		_ = s.settle(ctx)
		now := s.arrival()
		delay := attempts.next(s.tuning(), now != last || ended.healthy)
		if known.Armed() && !control.alive() {
			// A primary that is back must be found before the promise to it is over.
			delay = min(delay, s.tuning().Heartbeat.Interval/2)
		}
		last = now
		s.record(err, ended, delay)
		s.cluster.rest(ctx, delay, known)
	}
}

// close ends a control link, if there is one, and waits for its goroutines.
func (c *controlLink) close(cause error) {
	if c != nil {
		c.crew.end(cause)
		c.liveness.Closed(cause)
		_ = c.crew.wait() // the cause has been reported
		c.standby.changed.Notify()
	}
}

// settle gives a load that has lost its session a moment to commit.
func (s *standby) settle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.tuning().Heartbeat.Interval)
	defer cancel()
	return s.replica.changed.Until(ctx, func() bool { return !s.replica.look().loading })
}

// outcome is how far an attempt came.
type outcome struct {
	phase phase
	// healthy is set if it was caught up, and had lasted long enough to show
	// that the link works. An idle database gives no other sign of progress.
	healthy bool
}

// record counts and logs the end of an attempt, and widens a guard that keeps firing.
func (s *standby) record(err error, ended outcome, delay time.Duration) {
	cause, at := causeOf(err), s.arrival()
	if ended.healthy {
		s.idleFirings.Reset()
	}
	counted := true
	switch cause {
	case CauseIdle:
		s.idleFirings.Fired(at)
	case CauseCopyStall:
		s.copyFirings.Fired(at)
	case CauseStreamStall:
		s.streamFirings.Fired(at)
	case CauseHeartbeat, CauseSupervisor:
		counted = false // they fire with or without a data link, and count themselves
	case CauseClosed:
		counted = ended.phase != phaseDial
	}
	var repeated bool
	s.update(func() {
		repeated = errorText(s.linkError) == errorText(err) && delay < s.tuning().Heartbeat.Interval
		if s.linkError = err; counted {
			s.reconnects[cause]++
		}
	})

	var threshold, silence time.Duration
	if fired, ok := errors.AsType[*watchdog.FiredError](err); ok {
		threshold, silence = fired.Threshold, fired.Silence
	} else if loss, ok := errors.AsType[*ha.LossError](err); ok {
		threshold, silence = loss.Timeout, loss.Silence
	}
	if cause == CauseClosed && !counted {
		if !repeated {
			s.log.Warn("cannot connect", "error", err, "retry_in", delay)
		}
		return
	}
	v := s.replica.look()
	detail := errorText(err)
	if cause == CauseClosed && !errors.Is(err, wire.ErrClosed) {
		detail = "an error ended the link" // an engine's error may quote a row
	}
	s.timeline.add(EventReconnect, string(cause), detail)
	s.timeline.fired(cause, Firing{
		Time: time.Now(), Phase: string(ended.phase), CursorBytes: v.copy.done,
		ThresholdSeconds: threshold.Seconds(), SilenceSeconds: silence.Seconds(),
	})
	s.log.Warn("reconnecting", "cause", cause, "phase", ended.phase, "cursor", v.copy.done,
		"position", s.journal.Tail().String(), "threshold", threshold, "silence", silence, "error", err, "retry_in", delay)
}

func causeOf(err error) Cause {
	switch {
	case errors.Is(err, watchdog.ErrIdle):
		return CauseIdle
	case errors.Is(err, watchdog.ErrCopyStalled):
		return CauseCopyStall
	case errors.Is(err, ha.ErrHeartbeat):
		return CauseHeartbeat
	case errors.Is(err, watchdog.ErrStreamStalled):
		return CauseStreamStall
	case errors.Is(err, watchdog.ErrNoProgress), errors.Is(err, watchdog.ErrEngineStalled):
		return CauseSupervisor
	}
	return CauseClosed
}
