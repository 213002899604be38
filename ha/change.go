package ha

import (
	"slices"

	"github.com/replagent/replagent/replication/stream"
)

// change is one entry of the log. It may be committed late or twice, so it
// says what it was based on, and does nothing once that has changed.
type change struct {
	Epoch stream.Epoch `json:"epoch"`
	By    NodeID       `json:"by"`
	Vote  *Vote        `json:"vote,omitempty"`
	// Only the primary changes the members, one at a time. So the voters that
	// it takes its lease from are never two changes behind those who can depose it.
	Roster uint64  `json:"roster,omitempty"`
	Put    *Member `json:"put,omitempty"`
	Remove NodeID  `json:"remove,omitempty"`
}

// apply returns the record after a change, and whether it had any effect.
func (r Record) apply(c change) (Record, bool) {
	before := r
	r.Members, r.Former = slices.Clone(r.Members), slices.Clone(r.Former)
	var changed bool
	switch {
	case c.Epoch != r.Epoch:
	case c.Vote != nil:
		changed = r.vote(c.By, *c.Vote)
	case c.By != r.Primary || c.Roster != r.Roster:
	case c.Put != nil:
		changed = r.put(*c.Put)
	default:
		changed = r.remove(c.Remove)
	}
	if !changed {
		return before, false
	}
	r.Version++
	return r, true
}

// put adds or updates a member. While armed, a voter stays one until it is removed.
func (r *Record) put(m Member) bool {
	old := r.Member(m.ID)
	m.Seat, m.Vote, m.Voter = old.Seat, old.Vote, m.Voter || (old.Voter && r.Armed())
	switch {
	case !m.Voter || (!old.Voter && len(r.Voters()) == MaxVoters):
		m.Voter, m.Seat = false, 0
	case !old.Voter:
		m.Seat = r.Seats + 1
	}
	switch i := r.find(m.ID); {
	case m == old || (i < 0 && len(r.Members) == MaxMembers):
		return false
	case i < 0:
		r.Members = append(r.Members, m)
	default:
		r.Members[i] = m
	}
	r.Former = slices.DeleteFunc(r.Former, func(address string) bool { return address == m.Address })
	r.Seats, r.Roster = max(r.Seats, m.Seat), r.Roster+1
	return true
}

func (r *Record) remove(id NodeID) bool {
	i := r.find(id)
	if i < 0 || id == r.Primary {
		return false
	}
	r.Members, r.Roster = slices.Delete(r.Members, i, i+1), r.Roster+1
	if len(r.Voters()) <= 1 {
		r.Group = "" // the user has taken the last other voter away
	}
	return true
}

func (r *Record) vote(by NodeID, v Vote) bool {
	i := r.find(by)
	if i < 0 || v.Seq <= r.Members[i].Vote.Seq {
		return false
	}
	r.Members[i].Vote = v
	successor := r.Member(v.Successor)
	if by == r.Primary && successor.ID != "" && !successor.Witness && (successor.Voter || !r.Armed()) {
		r.beginEpoch(successor.ID, Fork{Position: v.Position, Holder: by, Planned: true})
	} else if r.Armed() {
		r.elect()
	}
	return true
}

// elect begins an epoch if a majority suspects the primary, and one of them is a candidate.
func (r *Record) elect() {
	suspecting, holders := r.suspecting(), r.Holders()
	i := slices.IndexFunc(suspecting, func(m Member) bool { return m.Vote.Candidate && !m.Witness })
	if len(holders) == 0 || i < 0 {
		return
	}
	winner := suspecting[i]
	holder := holders[max(slices.IndexFunc(holders, func(m Member) bool { return m.ID == winner.Vote.From }), 0)]
	r.beginEpoch(winner.ID, Fork{Position: holder.Vote.Position, Holder: holder.ID})
}

// suspecting returns the voters that suspect the primary, the most advanced first.
func (r Record) suspecting() []Member {
	suspecting := slices.DeleteFunc(r.Voters(), func(m Member) bool { return !m.Vote.Suspect })
	slices.SortStableFunc(suspecting, func(a, b Member) int { return ComparePositions(b.Vote.Position, a.Vote.Position) })
	return suspecting
}

// Holders returns the voters at whose position a new epoch may begin, the most advanced first. Every
// acknowledged commit is with one of any majority that suspects the primary, and so with its most advanced.
func (r Record) Holders() []Member {
	suspecting, majority := r.suspecting(), len(r.Voters())/2+1
	if !r.Armed() || len(suspecting) < majority {
		return nil
	}
	least := suspecting[len(suspecting)-majority].Vote.Position
	return slices.DeleteFunc(suspecting, func(m Member) bool { return ComparePositions(m.Vote.Position, least) < 0 })
}

func (r *Record) beginEpoch(primary NodeID, fork Fork) {
	r.Epoch, r.Primary, r.Fork = r.Epoch+1, primary, fork
	for i := range r.Members {
		r.Members[i].Vote = Vote{}
	}
}

// forced returns the record in which one node takes over without asking any other.
func (r Record) forced(self Member, at stream.Position) Record {
	next := Record{Cluster: r.Cluster, Epoch: r.Epoch, Version: r.Version + 1, Roster: r.Roster, Seats: r.Seats}
	for _, m := range r.Members {
		if m.Address != "" {
			next.Former = append(next.Former, m.Address)
		}
	}
	next.put(self)
	next.beginEpoch(self.ID, Fork{Position: at, Holder: self.ID})
	return next
}
