package ha

import (
	"cmp"
	"slices"

	"github.com/replagent/replagent/replication/stream"
)

// Limits of a cluster.
const (
	// MinVoters is how many voters it takes to arm failover.
	MinVoters = 3
	// MaxVoters and MaxMembers keep the record small enough for a hello.
	MaxVoters  = 7
	MaxMembers = 32
)

// NodeID identifies a node for as long as its data directory lasts.
type NodeID string

// Member is a node that others can reach.
type Member struct {
	ID      NodeID `json:"id"`
	Name    string `json:"name"`
	Address string `json:"address"`
	Voter   bool   `json:"voter,omitempty"`
	Witness bool   `json:"witness,omitempty"`
	// Seat is a voter's id in Raft. None is used twice, so a node that is
	// removed and added again cannot vote twice.
	Seat uint64 `json:"seat,omitempty"`
	// Vote is its latest in this epoch.
	Vote Vote `json:"vote,omitzero"`
}

// Vote is where a voter stands on an epoch's primary.
type Vote struct {
	// Seq orders one voter's votes, whatever order they are committed in.
	Seq uint64 `json:"seq"`
	// Suspect is set by a voter that has given the primary up, and by a primary
	// that resigns. Either acknowledges nothing beyond Position.
	Suspect  bool            `json:"suspect,omitempty"`
	Position stream.Position `json:"position,omitzero"`
	// Candidate is set if the voter has a whole, working database, and can catch up with From.
	// Should that be none of the Holders when it wins, it has to fetch from the first of them.
	Candidate bool   `json:"candidate,omitempty"`
	From      NodeID `json:"from,omitempty"`
	// Successor is set by a primary that hands over to a node of its choice.
	Successor NodeID `json:"successor,omitempty"`
}

// Fork is where an epoch's history takes over from the one before.
type Fork struct {
	// Position has every commit that was acknowledged before, and Holder had it.
	Position stream.Position `json:"position"`
	Holder   NodeID          `json:"holder"`
	// Planned is set if the old primary handed over.
	Planned bool `json:"planned,omitempty"`
}

// Record is all that a cluster agrees on. Rows never enter it.
//
// Until failover is armed the primary alone changes the record. From then on
// only Raft does. Either way any copy of it was once true, so nodes pass it on
// freely and keep the newest that they see.
type Record struct {
	Cluster stream.ClusterID `json:"cluster"`
	Epoch   stream.Epoch     `json:"epoch"`
	Primary NodeID           `json:"primary"`
	Fork    Fork             `json:"fork,omitzero"`
	Members []Member         `json:"members"`
	// Former lists the addresses of members that a forced promotion dropped,
	// and that have yet to hear of it.
	Former []string `json:"former,omitempty"`
	// Version counts changes, Roster those to Members, and Seats the seats given out.
	Version uint64 `json:"version"`
	Roster  uint64 `json:"roster"`
	Seats   uint64 `json:"seats"`
	// Group names the Raft group, and is empty until failover is armed. The
	// record is that group's state at Index and Term.
	Group string `json:"group,omitempty"`
	Index uint64 `json:"index,omitempty"`
	Term  uint64 `json:"term,omitempty"`
}

// Found returns the record of a new cluster.
func Found(cluster stream.ClusterID, primary Member) Record {
	r := Record{Cluster: cluster, Epoch: 1, Primary: primary.ID, Version: 1}
	r.put(primary)
	return r
}

// Armed reports whether leases and automatic failover apply.
func (r Record) Armed() bool { return r.Group != "" }

// Newer reports whether r replaces another record of its cluster. Two forced
// promotions can make the same epoch, and the ids then decide.
func (r Record) Newer(than Record) bool {
	return cmp.Or(cmp.Compare(r.Epoch, than.Epoch), cmp.Compare(r.Primary, than.Primary),
		cmp.Compare(r.Version, than.Version)) > 0
}

// Member returns a member, or the zero Member.
func (r Record) Member(id NodeID) Member {
	if i := r.find(id); i >= 0 {
		return r.Members[i]
	}
	return Member{}
}

func (r Record) find(id NodeID) int {
	return slices.IndexFunc(r.Members, func(m Member) bool { return m.ID == id })
}

// Voters returns the members that vote.
func (r Record) Voters() []Member {
	return slices.DeleteFunc(slices.Clone(r.Members), func(m Member) bool { return !m.Voter })
}

// Majority returns the greatest value that a majority of the voters reach.
func Majority[T any](r Record, of func(NodeID) T, compare func(a, b T) int) (reached T) {
	values := make([]T, 0, MaxVoters)
	for _, member := range r.Members {
		if member.Voter {
			values = append(values, of(member.ID))
		}
	}
	if len(values) == 0 {
		return reached
	}
	slices.SortFunc(values, compare)
	return values[(len(values)-1)/2]
}

// ComparePositions orders positions by how much history they have.
func ComparePositions(a, b stream.Position) int {
	return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.Offset, b.Offset))
}
