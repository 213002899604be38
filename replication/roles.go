package replication

import (
	"context"
	"errors"
	"fmt"

	"github.com/replagent/replagent/ha"
)

var errRoleChanged = errors.New("this node's role has changed")

// playRoles leads or follows, as the record says, until ctx ends.
func (n *Node) playRoles(ctx context.Context) error {
	for first := true; ; first = false {
		record, term := n.cluster.record(), newCrew(ctx)
		leads := record.Primary == n.self.ID
		n.noteRole(func() { n.term = term })
		term.run(func(ctx context.Context) error {
			err := n.cluster.changed.Until(ctx, func() bool {
				now := n.cluster.record()
				return (now.Primary == n.self.ID) != leads || (leads && now.Epoch != record.Epoch)
			})
			if err == nil {
				err = errRoleChanged
			}
			return err
		})
		// A node on its own that cannot open its database is most likely set up
		// wrongly. One that others depend on keeps trying.
		patient := !first || record.Armed() || record.Epoch > 1
		if leads {
			term.run(func(ctx context.Context) error { return n.lead(ctx, record, patient, first) })
		} else {
			term.run(func(ctx context.Context) error { return n.follow(ctx, patient) })
		}
		if err := term.wait(); !errors.Is(err, errRoleChanged) {
			return err
		}
	}
}

// follow plays the standby, or the witness, until ctx ends.
func (n *Node) follow(ctx context.Context, patient bool) error {
	if err := n.persist(ctx, "step down", n.setTrouble, n.guarded(ctx, n.stepDown)); err != nil {
		return err
	}
	var s *standby
	err := n.persist(ctx, "open the database", n.setTrouble, n.guarded(ctx, func(ctx context.Context) (err error) {
		s, err = n.openStandby(ctx)
		return fatalUnless(patient, err)
	}))
	if err != nil {
		return err
	}
	crew := newCrew(ctx)
	crew.run(s.followPrimary)
	crew.run(func(ctx context.Context) error {
		// Where roles can change, clients may take this node for the primary.
		err := n.cluster.changed.Until(ctx, func() bool { r := n.cluster.record(); return r.Armed() || r.Epoch > 1 })
		if err != nil || n.switcher == nil {
			return err
		}
		return n.persist(ctx, "fence", func(error) {}, func() error { return n.moveFence(ctx, true) })
	})
	return crew.wait()
}

// fatalError is an error that counts as ErrFatal without saying so.
type fatalError struct{ error }

func (e fatalError) Unwrap() []error { return []error{e.error, ErrFatal} }

func fatalUnless(patient bool, err error) error {
	if err == nil || patient {
		return err
	}
	return fatalError{err}
}

// stepDown turns a former primary's database into one that a Target can open.
func (n *Node) stepDown(ctx context.Context) error {
	if n.cluster.look().side == sideStandby {
		return nil
	}
	if n.switcher == nil {
		return fmt.Errorf("%w: another node is the primary now, and this engine cannot change role", ErrFatal)
	}
	if err := n.switcher.Fence(ctx, &n.switching); err != nil {
		return fmt.Errorf("fence: %w", err)
	}
	if err := errors.Join(n.journal.Rewind(), n.journal.Abort()); err != nil {
		return err
	}
	if err := n.completePromotion(ctx); err != nil {
		return err
	}
	if err := n.switcher.Demote(ctx, n.journal, &n.switching); err != nil {
		return fmt.Errorf("demote the database: %w", err)
	}
	return n.cluster.setSide(sideStandby)
}

// completePromotion has the engine turn its database into a primary's, if
// that has been decided. It is finished even if the role has gone again, so
// that an engine only ever meets a database that is one thing or the other.
func (n *Node) completePromotion(ctx context.Context) error {
	standing := n.cluster.look()
	if standing.side != sidePromoting {
		return nil
	}
	promote := n.switcher.Promote
	if s, ok := n.switcher.(Successor); ok && standing.record.Fork.Planned && standing.record.Primary == n.self.ID {
		promote = s.Succeed
	}
	if err := promote(ctx, standing.record.Cluster, n.journal, &n.switching); err != nil {
		return fmt.Errorf("promote the database: %w", err)
	}
	return n.cluster.setSide(sidePrimary)
}

// openStandby returns the standby, which it starts if there is none.
func (n *Node) openStandby(ctx context.Context) (*standby, error) {
	if _, _, s := n.roles(); s != nil {
		return s, nil
	}
	var target Target = &witness{}
	if !n.opts.witness() {
		var err error
		if target, err = n.opts.Engine.OpenTarget(ctx); err != nil {
			return nil, err
		}
	}
	s := n.startStandby(target)
	n.noteRole(func() { n.asStandby = s })
	return s, nil
}

func (n *Node) closeStandby() error {
	_, _, s := n.roles()
	if s == nil {
		return nil
	}
	n.noteRole(func() { n.asStandby = nil })
	return s.close()
}

func (n *Node) roles() (*crew, *primary, *standby) {
	n.cast.Lock()
	defer n.cast.Unlock()
	return n.term, n.asPrimary, n.asStandby
}

func (n *Node) setTrouble(err error) { n.noteRole(func() { n.trouble = err }) }

// noteRole changes what cast guards, and logs a change of role that follows.
func (n *Node) noteRole(change func()) {
	n.cast.Lock()
	defer n.cast.Unlock()
	change()
	if role := n.presentRole(); role != n.role {
		record := n.cluster.record()
		why := fmt.Sprintf("%s leads epoch %d", record.Member(record.Primary).Name, record.Epoch)
		if role == ha.RoleElecting && record.Primary != n.self.ID {
			why = "the primary was lost"
		}
		n.log.Info("role changed", "from", n.role, "to", role, "epoch", record.Epoch, "cause", why)
		n.timeline.add(EventRole, string(role), why)
		n.role = role
	}
	n.recast.Notify()
}

// presentRole works the role out. The caller holds cast.
func (n *Node) presentRole() ha.Role {
	standing := n.cluster.look()
	switch leads := standing.record.Primary == n.self.ID; {
	case n.opts.witness():
		return ha.RoleWitness
	case leads && standing.side == sidePrimary && n.role != ha.RoleElecting:
		return ha.RolePrimary
	case leads && n.asPrimary != nil && n.asPrimary.look().open:
		return ha.RolePrimary // a winner is not called that before it takes writes
	case leads, standing.votes(n.self.ID) && n.lostPrimary && standing.side == sideStandby:
		return ha.RoleElecting
	}
	return ha.RoleStandby
}

// RoleChanged returns a channel that is closed when Status's Role or Writable
// may have changed.
func (n *Node) RoleChanged() <-chan struct{} { return n.recast.Next() }
