package replication

import (
	"context"
	"errors"
	"fmt"

	"github.com/replagent/replagent/replication/verify"
)

// inRole runs one of two functions, whichever fits the node's role, with a
// context that ends with that role.
func (n *Node) inRole(ctx context.Context, lead func(context.Context, *primary) error,
	follow func(context.Context, *standby) error,
) error {
	var (
		term *crew
		p    *primary
		s    *standby
	)
	err := n.recast.Until(ctx, func() bool {
		term, p, s = n.roles()
		leads := n.cluster.record().Primary == n.self.ID
		return term != nil && term.ctx.Err() == nil && leads == (p != nil) && (leads || s != nil)
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(term.ctx, func() { cancel(context.Cause(term.ctx)) })()
	if p != nil {
		return lead(ctx, p)
	}
	return follow(ctx, s)
}

// Wait returns once everything that the primary had committed when the call
// began can be read here. It outlasts reconnects, copies and failovers.
func (n *Node) Wait(ctx context.Context) error { return n.WaitReplicated(ctx, 0) }

// WaitReplicated is Wait, but for as long as this node is the primary it is WaitStandbys.
func (n *Node) WaitReplicated(ctx context.Context, standbys int) error {
	for {
		err := n.inRole(ctx,
			func(ctx context.Context, p *primary) error { return p.waitStandbys(ctx, standbys) },
			func(ctx context.Context, s *standby) error { _, err := s.wait(ctx); return err })
		if !errors.Is(err, errRoleChanged) {
			return err
		}
	}
}

// WaitStandbys returns, on a primary, once so many standbys durably hold
// everything that the database had committed when the call began.
func (n *Node) WaitStandbys(ctx context.Context, count int) error {
	return n.inRole(ctx, func(ctx context.Context, p *primary) error { return p.waitStandbys(ctx, count) }, n.onlyOnPrimary)
}

// Verify compares a standby with its primary at one position, while writes go on.
func (n *Node) Verify(ctx context.Context) (verify.Report, error) { return n.verify(ctx, false) }

// Repair is Verify, but if the replica differs or has stopped, it fetches
// what differs and then compares again.
func (n *Node) Repair(ctx context.Context) (verify.Report, error) { return n.verify(ctx, true) }

func (n *Node) verify(ctx context.Context, repair bool) (report verify.Report, err error) {
	if n.opts.witness() {
		return report, errWitness
	}
	err = n.inRole(ctx,
		func(context.Context, *primary) error {
			return errors.New("this node is the primary: run it on a standby")
		},
		func(ctx context.Context, s *standby) (err error) {
			report, err = s.check(ctx, repair)
			return err
		})
	return report, err
}

// Remove forgets a member, by its name or its id, and frees what was kept for
// it. If that member is running, it stops.
func (n *Node) Remove(ctx context.Context, name string) error {
	return n.inRole(ctx, func(ctx context.Context, p *primary) error { return p.remove(ctx, name) }, n.onlyOnPrimary)
}

func (n *Node) onlyOnPrimary(context.Context, *standby) error {
	record := n.cluster.record()
	return fmt.Errorf("this node is not the primary: run it on %q", record.Member(record.Primary).Name)
}

var errWitness = errors.New("this node is a witness, and has no database")
