package replication

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// persist repeats a step of a change of role until it works or ctx ends. It
// gives each failure to report, and nil at the end.
func (n *Node) persist(ctx context.Context, what string, report func(error), step func() error) error {
	for attempts := (retry{}); ; {
		err := step()
		if ctx.Err() != nil || errors.Is(err, ErrFatal) {
			return cmp.Or(context.Cause(ctx), err)
		}
		if report(err); err == nil {
			return nil
		}
		delay := min(attempts.next(n.tuning(), false), max(n.tuning().Heartbeat.Timeout, time.Second))
		n.log.Error("a step failed", "step", what, "error", err, "retry_in", delay)
		if err := wake.After(ctx, delay); err != nil {
			return err
		}
	}
}

// guarded returns a change of role, or the opening of a side, that is ended if it stands still. It then
// counts as failed, so a primary that cannot get going resigns.
func (n *Node) guarded(ctx context.Context, step func(context.Context) error) func() error {
	var firings watchdog.Escalation[side]
	threshold := func() time.Duration { return firings.Scale(n.tuning().engineStall(), n.cluster.look().side) }
	type headway struct {
		switching uint64
		journal   stream.Offset
		replica   effort
	}
	observe := func() (h headway, busy bool) {
		h.switching, busy = n.observeSwitching()
		h.journal = n.journal.Tail().Offset
		if _, _, s := n.roles(); s != nil {
			h.replica = s.replica.effort()
			busy = busy && s.replica.work.WaitingOn() == ""
		}
		return h, busy
	}
	return func() error {
		err := supervised(ctx, threshold, observe, step)
		if errors.Is(err, watchdog.ErrEngineStalled) {
			firings.Fired(n.cluster.look().side)
		}
		return err
	}
}

// moveFence fences or opens the database, and gives up if that stands still.
// Commits that go on meanwhile are no sign of progress.
func (n *Node) moveFence(ctx context.Context, fenced bool) error {
	threshold := func() time.Duration { return n.tuning().engineStall() }
	return supervised(ctx, threshold, n.observeSwitching, func(ctx context.Context) error {
		if fenced {
			return n.switcher.Fence(ctx, &n.switching)
		}
		return n.switcher.Unfence(ctx)
	})
}

func (n *Node) observeSwitching() (steps uint64, busy bool) {
	return n.switching.Count(), n.switching.WaitingOn() == ""
}

// supervised runs a step under the engine guard.
func supervised[Progress comparable](ctx context.Context, threshold watchdog.Threshold, observe func() (Progress, bool),
	step func(context.Context) error,
) error {
	crew := newCrew(ctx)
	crew.run(func(ctx context.Context) error {
		return watchdog.Supervise(ctx, watchdog.ErrEngineStalled, threshold, observe)
	})
	err := step(crew.ctx)
	crew.end(err)
	if cause := crew.wait(); err != nil {
		return cause
	}
	return nil
}
