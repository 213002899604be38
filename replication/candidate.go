package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
	for {
		if !wanted(s.cluster.record()) {
			s.update(func() { s.candidacy = candidacy{} })
		}
		var record ha.Record
		if err := s.cluster.changed.Until(ctx, func() bool { record = s.cluster.record(); return wanted(record) }); err != nil {
			return err
		}
		if s.replica.look().whole() {
			s.stand(ctx, record)
		}
		s.cluster.rest(ctx, s.tuning().Heartbeat.Interval, record)
		if ctx.Err() != nil {
			return nil
		}
	}
}

func (s *standby) stand(ctx context.Context, record ha.Record) {
	found := candidacy{epoch: record.Epoch}
	found.holder, found.bar = s.findHolder(ctx, record)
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

// findHolder returns the most advanced holder that this node can catch up with.
func (s *standby) findHolder(ctx context.Context, record ha.Record) (ha.Member, error) {
	holders, tuning := record.Holders(), s.tuning()
	if i := slices.IndexFunc(holders, func(m ha.Member) bool { return m.ID == s.self.ID }); i >= 0 &&
		holders[i].Vote.Position == holders[0].Vote.Position {
		holders[0], holders[i] = holders[i], holders[0] // of equals, it needs no other
	}
	var failures []error
	for _, holder := range holders {
		if s.reached(holder.Vote.Position) {
			return holder, nil
		}
		// A standby that is further on has less to do, and may stand first.
		if !holder.Witness && holder.ID != record.Primary && wake.After(ctx, tuning.Heartbeat.Interval/4) != nil {
			break
		}
		trial, cancel := context.WithTimeout(ctx, tuning.Handshake+tuning.Heartbeat.Timeout)
		err := s.fetchFrom(trial, holder, func([]byte) (bool, error) { return true, nil })
		cancel()
		if err == nil {
			return holder, nil
		}
		failures = append(failures, fmt.Errorf("fetch the journal from %s: %w", holder.Name, err))
	}
	return ha.Member{}, fmt.Errorf("this node cannot take over: %w (start the primary, or give up its last commits with `replagent promote --force`)",
		errors.Join(failures...))
}
