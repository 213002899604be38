package replication

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/wake"
)

// answerHandover hands the primary's role to this session's standby, or tells
// it why not.
func (s *peerSession) answerHandover(ctx context.Context) error {
	err := s.handOver(ctx)
	s.handingOver.Store(false)
	if ctx.Err() != nil {
		return nil
	}
	s.log.Warn("handover given up", "error", err)
	return send(s.control, kindHandoverFailed, failure{Error: errorText(err)})
}

// handOver fences the database, waits until the standby has applied all of it,
// and gives it the role. If that works, ctx ends with this epoch. If not, the
// database is opened again.
func (s *peerSession) handOver(ctx context.Context) error {
	p, id := s.primary, s.hello.Member.ID
	patience := 2 * p.tuning().Heartbeat.Timeout
	if err := p.awaitSuccessor(ctx, id, patience); err != nil {
		return err
	}
	if err := p.administering.Take(ctx); err != nil {
		return err
	}
	defer p.administering.Leave()

	s.log.Info("handing over")
	p.set(func(c *condition) { c.handingOver = true })
	defer p.set(func(c *condition) { c.handingOver, c.paused = false, false })
	draining, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("it took over %s", patience))
	defer cancel()
	if err := p.changed.Until(draining, func() bool { return p.look().fenced }); err != nil {
		return fmt.Errorf("fence the database (%s): %w", p.switching.WaitingOn(), err)
	}
	if _, err := p.flush(draining); err != nil {
		return fmt.Errorf("capture the last commits: %w", err)
	}
	if err := errors.Join(p.pauseCapture(draining), p.journal.Sync()); err != nil {
		return fmt.Errorf("stop capturing: %w", err)
	}
	end := p.journal.Head().Position
	err := p.heldMoved.Until(draining, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return s.peer.held.Applied && s.peer.held.Position == end
	})
	if err != nil {
		return fmt.Errorf("wait for the standby to apply the last commits: %w", err)
	}

	// From here on the machine withholds the lease for as long as the outcome is in doubt.
	var refusal error
	err = p.cluster.do(func(machine *ha.Machine, now time.Time) error {
		if refusal = machine.CanSucceed(id); refusal != nil {
			return nil
		}
		return machine.HandOver(id, end, now)
	})
	if err := errors.Join(err, refusal); err != nil {
		return err
	}
	return errors.Join(errors.New("the voters did not agree in time"), wake.After(p.crew.ctx, p.tuning().Heartbeat.Timeout))
}

// awaitSuccessor gives a standby that has only just connected time to be enrolled.
func (p *primary) awaitSuccessor(ctx context.Context, id ha.NodeID, patience time.Duration) (refusal error) {
	if p.switcher == nil {
		return errors.New("the primary's engine cannot change role")
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = p.cluster.changed.Until(ctx, func() bool { // refusal says how it ended
		p.cluster.try(func(machine *ha.Machine, _ time.Time) error { refusal = machine.CanSucceed(id); return nil })
		p.mu.Lock()
		defer p.mu.Unlock()
		peer := p.peers[id]
		return refusal == nil || peer == nil || (!peer.member.Voter && p.cluster.record().Armed())
	})
	return refusal
}
