package replication

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// keepCapturing runs the source's capture until ctx ends, again after each failure.
func (p *primary) keepCapturing(ctx context.Context) error {
	var (
		attempts   retry
		escalation watchdog.Escalation[stream.Offset]
	)
	head := func() stream.Offset { return p.journal.Head().Position.Offset }
	threshold := func() time.Duration { return escalation.Scale(p.tuning().engineStall(), head()) }

	var err error
	for {
		if err := p.changed.Until(ctx, func() bool { return !p.look().paused }); err != nil {
			return err
		}
		began, before := time.Now(), head()
		if err = p.prepareJournal(err); err == nil {
			err = p.capture(ctx, threshold)
		}
		if ctx.Err() != nil || errors.Is(err, ErrFatal) {
			return err
		}
		if errors.Is(err, errPaused) {
			continue
		}
		if errors.Is(err, watchdog.ErrEngineStalled) {
			escalation.Fired(head())
		}
		p.setState(StateStopped, err)
		delay := attempts.next(p.tuning(), head() != before || time.Since(began) > p.tuning().ReconnectMax)
		p.log.Error("capture stopped", "position", p.journal.Head().Position.String(), "error", err, "retry_in", delay)
		if err := wake.After(ctx, delay); err != nil {
			return err
		}
	}
}

// prepareJournal clears away what the last capture left, given how it ended.
func (p *primary) prepareJournal(last error) error {
	// A commit that standbys may have is never taken back, since offsets must not go back.
	if p.journal.Head().Position == p.journal.Durable() {
		if err := p.journal.Rewind(); err != nil {
			return err
		}
	}
	if !errors.Is(last, stream.ErrCorrupt) && p.journal.Err() == nil {
		return p.journal.Abort()
	}
	p.log.Error("discarding a damaged journal: standbys will resync", "error", errors.Join(last, p.journal.Err()))
	_, err := p.journal.Restart()
	return err
}

// capture runs the source once, under a guard. An idle database and a wedged
// capture look alike, so the guard asks for a flush now and then, and fires if
// that, or the start, stands still.
func (p *primary) capture(ctx context.Context, threshold watchdog.Threshold) error {
	var resting atomic.Bool
	crew := p.engine.begin(ctx)
	defer p.set(func(c *condition) { c.running = false })
	p.set(func(c *condition) {
		if c.running = true; c.paused {
			crew.end(errPaused)
		}
	})
	crew.run(func(ctx context.Context) error {
		err := p.source.Capture(ctx, p.journal, func() { p.setState(StateStreaming, nil) }, &p.work)
		if err == nil {
			err = errors.New("it ended by itself")
		}
		return fmt.Errorf("capture: %w", err)
	})
	crew.run(func(ctx context.Context) error {
		for p.changed.Until(ctx, p.capturing) == nil {
			resting.Store(true)
			if wake.After(ctx, p.tuning().StreamStall/2) != nil {
				break
			}
			resting.Store(false)
			if err := p.source.Flush(ctx); err != nil && ctx.Err() == nil {
				p.log.Warn("flush failed", "error", err)
			}
		}
		return nil
	})
	crew.run(func(ctx context.Context) error {
		return watchdog.Supervise(ctx, watchdog.ErrEngineStalled, threshold, func() ([2]uint64, bool) {
			return [2]uint64{uint64(p.journal.Tail().Offset), p.work.Count()}, !resting.Load() && p.work.WaitingOn() == ""
		})
	})
	<-crew.ctx.Done()
	if ctx.Err() == nil {
		p.setState(StateStopped, context.Cause(crew.ctx)) // even if the engine is slow to return
	}
	return crew.wait()
}

func (p *primary) setState(state State, err error) {
	var started bool
	p.set(func(c *condition) {
		started = state == StateStreaming && c.state != state
		c.state, c.err, c.captured = state, err, c.captured || started
	})
	if started {
		p.log.Info("capturing", "position", p.journal.Head().Position.String())
	}
}

func (p *primary) capturing() bool { return p.look().state == StateStreaming }

var errPaused = errors.New("capture is paused for a handover")

// pauseCapture returns once nothing more is written to the journal.
func (p *primary) pauseCapture(ctx context.Context) error {
	p.set(func(c *condition) { c.paused = true })
	p.engine.restart(errPaused)
	return p.changed.Until(ctx, func() bool { return !p.look().running })
}

// flush returns a position that has all that the database had committed when
// the call began. It outlasts a capture that is starting or being restarted.
func (p *primary) flush(ctx context.Context) (stream.Position, error) {
	for attempts := (retry{}); ; {
		if err := p.changed.Until(ctx, p.capturing); err != nil {
			return stream.Position{}, err
		}
		err := p.source.Flush(ctx)
		if err == nil {
			return p.journal.Head().Position, nil
		}
		if ctx.Err() == nil {
			p.log.Warn("flush failed", "error", err)
		}
		if cause := wake.After(ctx, attempts.next(p.tuning(), false)); cause != nil {
			return stream.Position{}, errors.Join(cause, err)
		}
	}
}
