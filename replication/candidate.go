package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/stream"
)

// candidacy is what a standby has found out about an election. It stands only if it can get all that
// a winner needs: one that could not would depose a primary that may be unable to take the role back.
type candidacy struct {
	epoch stream.Epoch
	// holder is a voter whose position this node has or can fetch, and bar says why there is none.
	holder ha.Member
	bar    error
}

// stands reports whether what was found out is still true of a record.
func (c candidacy) stands(record ha.Record) bool {
	return c.epoch == record.Epoch && slices.ContainsFunc(record.Holders(), func(m ha.Member) bool {
		return m.ID == c.holder.ID && m.Vote.Position == c.holder.Vote.Position
	})
}

// local returns what the choice of a primary needs to know of this node.
func (s *standby) local(record ha.Record) ha.Local {
	v := s.replica.look()
	s.mu.Lock()
	defer s.mu.Unlock()
	local := ha.Local{Following: s.control.alive() && s.control.epoch == record.Epoch}
	if v.whole() && v.err == nil && s.candidacy.stands(record) {
		local.Healthy, local.From = true, s.candidacy.holder.ID
	}
	return local
}

// campaign looks for a holder whenever this node is in a majority that lacks only a candidate.
func (s *standby) campaign(ctx context.Context) error {
	wanted := func(record ha.Record) bool {
		return !s.self.Witness && record.Member(s.self.ID).Vote.Suspect && len(record.Holders()) > 0
	}
	for s.cluster.changed.Until(ctx, func() bool { return wanted(s.cluster.record()) }) == nil && ctx.Err() == nil {
		began := time.Now()
		for record := s.cluster.record(); wanted(record) && ctx.Err() == nil; record = s.cluster.record() {
			holders := record.Holders()
			// The most advanced get a timeout in which to answer, since their last commits are lost without them.
			if highest := holders[0].Vote.Position; time.Since(began) < s.tuning().Heartbeat.Timeout {
				holders = slices.DeleteFunc(holders, func(m ha.Member) bool { return m.Vote.Position != highest })
			}
			if s.replica.look().whole() {
				s.stand(ctx, record, holders)
			}
			s.cluster.rest(ctx, s.tuning().Heartbeat.Interval, record)
		}
		s.update(func() { s.candidacy = candidacy{} })
	}
	return nil
}

func (s *standby) stand(ctx context.Context, record ha.Record, holders []ha.Member) {
	found := candidacy{epoch: record.Epoch}
	found.holder, found.bar = s.findHolder(ctx, record.Primary, holders)
	if ctx.Err() != nil || s.cluster.record().Epoch != record.Epoch {
		return
	}
	var before candidacy
	s.update(func() { before, s.candidacy = s.candidacy, found })
	if found.bar == nil {
		s.tick() // the election waits for nothing else
	} else if errorText(found.bar) != errorText(before.bar) {
		s.log.Warn("cannot stand for election", "epoch", record.Epoch, "error", found.bar)
	}
}

// findHolder returns the most advanced of some holders that this node can catch up with.
func (s *standby) findHolder(ctx context.Context, primary ha.NodeID, holders []ha.Member) (ha.Member, error) {
	var failures error
	for _, holder := range holders {
		if err := s.tryHolder(ctx, holder, holder.ID != primary && !holder.Witness); err != nil {
			failures = errors.Join(failures, fmt.Errorf("fetch the journal from %s: %w", holder.Name, err))
			continue
		}
		if holder.Vote.Position != holders[0].Vote.Position {
			s.log.Warn("standing without the most advanced voter", "position", holder.Vote.Position.String(), "error", failures)
		}
		return holder, nil
	}
	return ha.Member{}, fmt.Errorf("this node cannot take over: %w (start the primary, or give up its last commits with `replagent promote --force`)", failures)
}

// tryHolder checks that this node has a voter's position, or can fetch it. A rival has less to do, and may stand first.
func (s *standby) tryHolder(ctx context.Context, holder ha.Member, rival bool) error {
	if s.reached(holder.Vote.Position) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.tuning().engineStall())
	defer cancel()
	if rival {
		_ = wake.After(ctx, s.tuning().Heartbeat.Interval/4) // if ctx has ended, the fetch says so
	}
	return s.fetchFrom(ctx, holder, func([]byte) (bool, error) { return true, nil })
}
