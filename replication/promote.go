package replication

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/replication/stream"
)

// Promotion is how a node became the primary.
type Promotion struct {
	Epoch stream.Epoch `json:"epoch"`
	// Position is where the new epoch takes over.
	Position string `json:"position"`
	// Forced is set if the old primary had no part in it. All that it committed
	// after Position is then missing here.
	Forced bool `json:"forced"`
	// MissingBytes is the journal that it was known to have beyond Position, and
	// SilentSeconds how long it had not been heard from, or -1 if it never was
	// since this agent started.
	MissingBytes  int64   `json:"missing_bytes"`
	SilentSeconds float64 `json:"silent_seconds"`
}

var errNotListening = errors.New("this node does not listen, so no other could follow it: set listen and restart it")

// Promote makes this node the primary, and returns once it takes writes.
//
// If the primary can be reached, it hands over and nothing is lost. If not,
// force takes over without it and without a quorum, and leaves this node the
// only member until the others return.
func (n *Node) Promote(ctx context.Context, force bool) (Promotion, error) {
	switch {
	case n.opts.witness():
		return Promotion{}, errWitness
	case n.switcher == nil:
		return Promotion{}, errors.New("this engine cannot change role")
	case n.self.Address == "" && !force:
		return Promotion{}, errNotListening
	}
	var promotion Promotion
	err := n.inRole(ctx,
		func(_ context.Context, p *primary) error {
			if !force || p.cluster.look().holdsLease(time.Now()) {
				return nil
			}
			promotion = Promotion{Forced: true}
			return n.force() // its voters are gone for good
		},
		func(ctx context.Context, s *standby) (err error) {
			promotion, err = s.promote(ctx, force)
			return err
		})
	if err != nil && !errors.Is(err, errRoleChanged) {
		return promotion, err
	}

	var record ha.Record
	err = n.recast.Until(ctx, func() bool {
		_, p, _ := n.roles()
		record = n.cluster.record()
		return record.Primary != n.self.ID || (p != nil && p.epoch == record.Epoch && p.look().open)
	})
	if err == nil && record.Primary != n.self.ID {
		err = fmt.Errorf("%s is the primary instead", record.Member(record.Primary).Name)
	}
	promotion.Epoch, promotion.Position = record.Epoch, record.Fork.Position.String()
	return promotion, err
}

func (n *Node) force() error {
	n.log.Warn("taking over by force", "position", n.journal.Head().Position.String())
	return n.cluster.do(func(machine *ha.Machine, now time.Time) error {
		return machine.Force(n.self, n.journal.Head().Position, now)
	})
}

// promote returns when this node has been made the primary, or ctx has ended for that reason.
func (s *standby) promote(ctx context.Context, force bool) (Promotion, error) {
	if err := s.promoting.Take(ctx); err != nil {
		return Promotion{}, err
	}
	defer s.promoting.Leave()

	// An agent that has only just started gets the time to find its primary.
	finding, cancel := context.WithTimeout(ctx, s.tuning().Heartbeat.Timeout)
	defer cancel()
	var connected, capturing bool
	s.until(finding, func(v view) bool {
		connected, capturing = s.control.alive(), s.report.Capturing
		return connected || (s.linkError != nil && (v.known || v.err != nil))
	})
	switch {
	case connected && capturing && s.self.Address == "":
		return Promotion{}, errNotListening
	case connected && (capturing || !force):
		return Promotion{}, s.takeHandover(ctx)
	case !force:
		return Promotion{}, errors.New("the primary cannot be reached: if it is gone for good, give --force, which may lose its last commits")
	case !s.replica.look().whole():
		return Promotion{}, fmt.Errorf("this standby's database is at no position of the cluster's history (it is %s): "+
			"to go on with what it holds, stop the agent, run `replagent detach`, and start it without --follow", s.replica.look().holding.Contents)
	}

	promotion := Promotion{Forced: true, SilentSeconds: -1}
	s.mu.Lock()
	if s.control != nil {
		promotion.MissingBytes = behind(s.report.Head.Offset, s.journal.Head().Position.Offset)
		promotion.SilentSeconds = s.control.liveness.Silence().Seconds()
	}
	s.mu.Unlock()
	return promotion, s.force()
}

// takeHandover catches up, so that writes stop for as little as can be, and
// then asks the primary for its role.
func (s *standby) takeHandover(ctx context.Context) error {
	if successor, ok := s.switcher.(Successor); ok {
		if err := successor.CanLead(ctx); err != nil {
			return fmt.Errorf("this standby could not take over, so the primary still takes writes: %w", err)
		}
	}
	control, err := s.caughtUp(ctx)
	if err != nil {
		return err
	}
	s.update(func() { control.handover, control.refusal = true, nil })
	defer s.update(func() { control.handover = false })
	if err := control.link.Send(kindHandover, nil, wire.Mode{}); err != nil {
		return fmt.Errorf("ask the primary to hand over: %w", err)
	}
	var refusal error
	s.until(ctx, func(view) bool { refusal = control.refusal; return refusal != nil || !control.alive() })
	if refusal != nil {
		return fmt.Errorf("the primary did not hand over, and still takes writes: %w", refusal)
	}
	// The link closes when the old primary steps down, and the record follows.
	waiting, cancel := context.WithTimeout(ctx, 2*s.tuning().Heartbeat.Timeout)
	defer cancel()
	_ = s.cluster.changed.Until(waiting, func() bool { return s.cluster.record().Epoch != control.epoch }) // seen below
	if s.cluster.record().Epoch == control.epoch {
		return errors.Join(errors.New("the handover did not finish: see status on both nodes"), context.Cause(ctx))
	}
	return nil
}
