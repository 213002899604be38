package replication

import (
	"context"
	"fmt"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/stream"
)

// candidacy is what a standby knows of whether it could fetch all that it lacks, if it were
// chosen. One that could not would depose a primary that may be unable to take the role back.
type candidacy struct {
	// followed is the epoch whose primary has gone on from this journal.
	followed stream.Epoch
	// reachable is a voter's position whose journal goes on from this one, and bar says why one did not.
	reachable stream.Position
	bar       error
}

// local returns what the choice of a primary needs to know of this node.
func (s *standby) local(record ha.Record) (following, candidate bool) {
	v := s.replica.look()
	s.mu.Lock()
	following, known := s.control.alive() && s.control.epoch == record.Epoch, s.candidacy
	s.mu.Unlock()
	return following, v.whole() && v.err == nil && s.reaches(record, known)
}

// reaches reports whether this node is known to be able to get to where a new epoch would begin.
func (s *standby) reaches(record ha.Record, known candidacy) bool {
	if known.followed == record.Epoch {
		return true
	}
	holder, decided := record.Holder()
	return decided && (holder.Vote.Position == known.reachable || s.reached(holder.Vote.Position))
}

// proveReach tries the fetch that this node would need, while the voters wait for a candidate.
func (s *standby) proveReach(ctx context.Context) error {
	for {
		holder, decided := s.cluster.record().Holder()
		if !decided {
			s.update(func() { s.candidacy.bar = nil })
		}
		err := s.cluster.changed.Until(ctx, func() bool {
			holder, decided = s.cluster.record().Holder()
			return decided
		})
		if err != nil {
			return err
		}
		s.mu.Lock()
		known := s.candidacy
		s.mu.Unlock()
		if s.self.Voter && !s.self.Witness && s.replica.look().whole() && !s.reaches(s.cluster.record(), known) {
			s.tryFetch(ctx, holder)
		}
		if err := wake.After(ctx, s.tuning().Heartbeat.Interval); err != nil {
			return err
		}
	}
}

func (s *standby) tryFetch(ctx context.Context, holder ha.Member) {
	ctx, cancel := context.WithTimeout(ctx, s.tuning().engineStall())
	defer cancel()
	err := s.fetchFrom(ctx, holder, func([]byte) (bool, error) { return true, nil })
	s.update(func() {
		if s.candidacy.bar = nil; err == nil {
			s.candidacy.reachable = holder.Vote.Position
		} else {
			s.candidacy.bar = fmt.Errorf("this node cannot take over: fetch the journal from %s: %w", holder.Name, err)
		}
	})
}
