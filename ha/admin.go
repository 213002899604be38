package ha

import (
	"errors"
	"fmt"
	"time"

	"github.com/replagent/replagent/replication/stream"
)

// Wants reports whether Put would change the record.
func (m *Machine) Wants(member Member) bool {
	r := m.stored.Record
	_, changed := r.apply(change{Epoch: r.Epoch, By: r.Primary, Roster: r.Roster, Put: &member})
	return changed
}

// Put asks, on the primary, for a member to be added or updated. Like Remove,
// it is repeated until the record shows it.
//
// A new voter must first hold everything that was acknowledged under the
// voters before it, or a majority that lacks a commit could form.
func (m *Machine) Put(member Member, now time.Time) error { return m.submit(change{Put: &member}, now) }

// Remove asks, on the primary, for a member to be forgotten.
func (m *Machine) Remove(id NodeID, now time.Time) error { return m.submit(change{Remove: id}, now) }

// CanArm reports whether there are voters enough, and a lease from them.
func (m *Machine) CanArm(now time.Time) bool {
	r := m.stored.Record
	return !r.Armed() && m.Serving(now) && len(r.Voters()) >= MinVoters && r.Member(r.Primary).Voter && now.Before(m.leaseEnd())
}

// Arm founds a Raft group of the voters, under a name never used before. A
// majority must by now hold every commit that the database has acknowledged.
func (m *Machine) Arm(group string, now time.Time) error {
	if !m.CanArm(now) {
		return nil
	}
	r := m.stored.Record
	r.Group, r.Index, r.Term, r.Version = group, 1, 1, r.Version+1
	m.lease.mustResume, m.lease.due = false, m.leaseEnd()
	if err := m.Adopt(r, now); err != nil {
		return err
	}
	// Otherwise the group would have no leader for an election timeout.
	return errors.Join(m.consensus.node.Campaign(), m.settle(now, false))
}

// CanSucceed returns why a node cannot be handed the primary's role, if it cannot.
func (m *Machine) CanSucceed(id NodeID) error {
	switch r, member := m.stored.Record, m.stored.Record.Member(id); {
	case member.ID == "":
		return errors.New("it is not a member yet")
	case member.Witness:
		return fmt.Errorf("%s is a witness, and has no database", member.Name)
	case r.Armed() && !member.Voter:
		return fmt.Errorf("failover is armed, and %s is not a voter: set ha.voter on it", member.Name)
	}
	return nil
}

// HandOver gives up the primary's role to a successor that holds the journal
// up to its end. The database must be fenced, and stay so until the epoch has
// changed or the lease is held again.
func (m *Machine) HandOver(to NodeID, end stream.Position, now time.Time) error {
	if !m.Serving(now) {
		return errors.New("this node is not serving as the primary")
	}
	if err := m.CanSucceed(to); err != nil {
		return err
	}
	vote := Vote{Suspect: true, Position: end, Successor: to}
	if m.consensus != nil {
		return m.cast(vote, now)
	}
	// One save, so that a crash leaves this node either the primary or not.
	vote.Seq = m.stored.Record.Member(m.stored.Self).Vote.Seq + 1
	return m.submit(change{Vote: &vote}, now)
}

// Force makes this node the primary, and the only member, without asking any other.
func (m *Machine) Force(self Member, at stream.Position, now time.Time) error {
	return m.Adopt(m.stored.Record.forced(self, at), now)
}
