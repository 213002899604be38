package ha

import (
	"time"

	"github.com/replagent/replagent/replication/stream"
)

// A lease ends a tenth of a promise early. That covers clocks that run at
// different rates, and the time that fencing takes.
const leaseMargin = 10

// lease is a primary's knowledge that no other can exist.
type lease struct {
	// until is when each standby's promise may be over.
	until map[NodeID]time.Time
	// due is when the primary falls quiet if no acknowledgement comes first.
	due time.Time
	// quiet is when it may ask to resume, if it must.
	quiet      time.Time
	mustResume bool
}

// Promised takes in a standby's promise. It runs from when the message that it
// answers was sent, since the standby cannot have had it earlier.
func (m *Machine) Promised(by NodeID, epoch stream.Epoch, sent time.Time, length time.Duration, now time.Time) {
	if epoch != m.stored.Record.Epoch || !m.Serving(now) {
		return
	}
	if m.lease.until == nil {
		m.lease.until = map[NodeID]time.Time{}
	}
	for id, until := range m.lease.until {
		if until.Before(now) {
			delete(m.lease.until, id)
		}
	}
	if until := sent.Add(length - length/leaseMargin); until.After(m.lease.until[by]) {
		m.lease.until[by] = until
	}
	if end := m.leaseEnd(); m.stored.Record.Armed() && end.After(now) {
		m.lease.due = end
	}
}

func (m *Machine) leaseEnd() time.Time {
	others := m.lease.until
	var latest time.Time // this node counts for as long as any other does
	for _, until := range others {
		if until.After(latest) {
			latest = until
		}
	}
	return Majority(m.stored.Record, func(id NodeID) time.Time {
		if id == m.stored.Self {
			return latest
		}
		return others[id]
	}, time.Time.Compare)
}

// Serving reports whether this node may send anything as the primary.
func (m *Machine) Serving(now time.Time) bool {
	switch {
	case !m.leads() || m.stored.Vote.Suspect:
		return false
	case !m.stored.Record.Armed():
		return true
	}
	return !m.lease.mustResume && m.voteCommitted() && (m.lease.due.IsZero() || now.Before(m.lease.due))
}

// Lease reports whether this node's database may take writes, and until when.
// The time is zero if failover is not armed, and so there is no end.
func (m *Machine) Lease(now time.Time) (until time.Time, held bool) {
	if !m.stored.Record.Armed() {
		return time.Time{}, m.Serving(now)
	}
	until = m.leaseEnd()
	return until, m.Serving(now) && now.Before(until)
}

// primaryVote returns a primary's next vote, if it has one to cast.
func (m *Machine) primaryVote(local Local, now time.Time) (Vote, bool) {
	last, timeout := m.stored.Vote, m.heartbeat.Timeout
	switch {
	case !local.Healthy:
		resign := Vote{Seq: last.Seq, Suspect: true, Position: local.Position}
		return resign, !last.Suspect || last.Successor != ""
	case last.Suspect && !m.voteHasStood(now), now.Before(m.lease.quiet):
	case last.Suspect || m.lease.mustResume:
		m.lease = lease{}
		return Vote{}, true
	case !m.voteCommitted():
	case m.lease.due.IsZero():
		// A standby that voted while it was quiet needs a timeout to take that back.
		m.lease.due = now.Add(2 * timeout)
	case !now.Before(m.lease.due):
		// Its messages may arrive while the answers do not. Saying nothing for a
		// timeout lets those standbys see that it is lost.
		m.lease = lease{quiet: now.Add(timeout), mustResume: true}
	}
	return Vote{}, false
}
