package replication

import (
	"context"
	"fmt"

	"github.com/replagent/replagent/replication/internal/wire"
)

// copyPlan gets the replica ready for chunks, and tells the primary so.
func (r *receiver) copyPlan(ctx context.Context, m copyPlan) error {
	s := r.standby
	defer r.pause()()
	resumed := m.Plan == nil
	switch {
	case resumed && r.asked.Cursor == nil:
		return fmt.Errorf("%w: a resume of a copy that this node does not have", wire.ErrBadFrame)
	case resumed:
		r.plan = r.asked.Cursor.Plan.ID
	case m.Plan.Start.Cluster != r.control.cluster:
		return fmt.Errorf("%w: a plan for another cluster", wire.ErrBadFrame)
	default:
		if err := m.Plan.Validate(); err != nil {
			return fmt.Errorf("%w: %w", wire.ErrBadFrame, err)
		}
		r.plan = m.Plan.ID
	}

	// With every chunk stored, the replica may be busy finishing, and is left to it.
	var basis []byte
	if !resumed || !r.asked.Cursor.Done() {
		r.load = &load{
			plan: m.Plan, id: r.plan, reason: m.Reason,
			ready: make(chan struct{}), fail: r.crew.end, gone: make(chan struct{}),
		}
		if err := s.replica.startLoad(ctx, r.load); err != nil {
			return err
		}
		basis = r.load.basis
	}
	if err := r.flowFrom(m.From); err != nil {
		return err
	}

	if meter := s.replica.look().copy; resumed {
		s.log.Info("copy resumed", "done_bytes", meter.done, "total_bytes", meter.total)
	} else {
		s.log.Info("copy started", "done_bytes", meter.done, "total_bytes", meter.total, "reason", m.Reason)
	}
	r.crew.run(func(context.Context) error { return r.link.Send(kindCopyReady, basis, wire.Mode{}) })
	return nil
}

func (r *receiver) chunk(ctx context.Context, body []byte) error {
	chunk, err := parseChunk(body)
	if err != nil {
		return err
	}
	if r.load == nil {
		return fmt.Errorf("%w: a chunk for a copy that has them all", wire.ErrBadFrame)
	}
	defer r.pause()()
	return r.load.loader.Put(ctx, chunk)
}

// workDone takes a counter that has moved, or a named wait, as progress.
func (r *receiver) workDone(m workDone) error {
	r.standby.update(func() {
		if r.phase != phaseCopy {
			return
		}
		if m.alive(r.remote) {
			r.copyGuard.Feed()
		}
		r.remote = m
	})
	return nil
}

// copyComplete lets the replica finish, and streams once it has.
func (r *receiver) copyComplete(m copyComplete) error {
	replica := &r.standby.replica
	replica.update(func(v *view) {
		if v.place().plan == r.plan {
			v.end = m.End
		}
	})
	r.enter(phaseFinish)
	r.crew.run(func(ctx context.Context) error {
		err := replica.changed.Until(ctx, func() bool { return replica.look().whole() })
		if err == nil {
			r.enter(phaseStream)
		}
		return err
	})
	return nil
}
