package replication

import (
	"cmp"
	"fmt"

	"github.com/replagent/replagent/ha"
)

// Status returns the node's view of itself and of its cluster.
func (n *Node) Status() Status {
	n.cast.Lock()
	p, s, role, trouble := n.asPrimary, n.asStandby, n.role, n.trouble
	n.cast.Unlock()
	record := n.cluster.record()

	status := newStatus(nil)
	switch {
	case p != nil:
		status = p.status()
	case s != nil:
		status = s.fullStatus()
	case trouble != nil:
		status.State, status.LastError = StateStopped, errorText(trouble)
	}
	status.Name, status.Role, status.Epoch = n.self.Name, role, record.Epoch
	status.Primary = cmp.Or(record.Member(record.Primary).Name, status.Primary)
	status.WaitingOn = cmp.Or(n.switching.WaitingOn(), status.WaitingOn)
	status.Events, status.LastFirings = n.timeline.list()
	status.Failover = n.failoverStatus(record)
	for _, m := range record.Members {
		member := MemberStatus{
			ID: m.ID, Name: m.Name, Address: redact(m.Address), Role: ha.RoleStandby, Voter: m.Voter, Suspecting: m.Vote.Suspect,
		}
		if m.Witness {
			member.Role = ha.RoleWitness
		} else if m.ID == record.Primary {
			member.Role = ha.RolePrimary
		}
		status.Members = append(status.Members, member)
	}
	return status
}

func (n *Node) failoverStatus(record ha.Record) FailoverStatus {
	voters := len(record.Voters())
	switch {
	case record.Armed() && voters < ha.MinVoters:
		return FailoverStatus{Armed: true, Detail: fmt.Sprintf("armed, but with %d voters it needs both to take writes", voters)}
	case record.Armed():
		return FailoverStatus{Armed: true, Detail: fmt.Sprintf("armed, with %d voters", voters)}
	case !n.opts.AutoFailover:
		return FailoverStatus{Detail: "manual"}
	case voters < ha.MinVoters:
		return FailoverStatus{Detail: fmt.Sprintf("not armed: %d of %d voters have joined", voters, ha.MinVoters)}
	}
	return FailoverStatus{Detail: "not armed: the primary needs ha.failover auto, a ready standby and a majority"}
}
