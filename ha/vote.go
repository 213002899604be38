package ha

import (
	"time"

	"github.com/replagent/replagent/replication/stream"
)

// Acknowledging reports whether this node may tell an epoch's primary what it
// holds. Read the position first: then a later vote has at least that much.
func (m *Machine) Acknowledging(epoch stream.Epoch) bool {
	return epoch == m.stored.Record.Epoch && !m.stored.Vote.Suspect && (m.consensus == nil || m.voteCommitted())
}

// Promise answers a push from an epoch's primary. It returns for how long
// from now this node will not vote against it, and zero if it promises nothing.
func (m *Machine) Promise(h Heartbeat, epoch stream.Epoch, now time.Time) (time.Duration, error) {
	if m.heartbeat = h; !m.Acknowledging(epoch) {
		return 0, nil
	}
	if m.stored.Promise != h.Timeout {
		// A shorter one is stored only once the longer ones have run out.
		if h.Timeout > m.stored.Promise || !now.Add(h.Timeout).Before(m.promised) {
			m.stored.Promise = h.Timeout
			if err := m.save(m.stored); err != nil {
				return 0, err
			}
		}
	}
	m.promise(now)
	return h.Timeout, nil
}

func (m *Machine) promise(now time.Time) {
	if until := now.Add(m.heartbeat.Timeout); until.After(m.promised) {
		m.promised = until
	}
}

// Suspecting reports whether this node has given up the epoch's primary.
func (m *Machine) Suspecting() bool { return m.stored.Vote.Suspect }

// standbyVote returns a standby's next vote, if it has one to cast.
func (m *Machine) standbyVote(local Local, now time.Time) (Vote, bool) {
	last := m.stored.Vote
	if local.Following {
		return Vote{}, last.Suspect && m.voteHasStood(now)
	}
	vote := Vote{Seq: last.Seq, Suspect: true, Position: local.Position, Candidate: local.Healthy, From: local.From}
	return vote, vote != last && !now.Before(m.promised)
}

// voteHasStood reports whether a suspicion has had its time to gather others.
func (m *Machine) voteHasStood(now time.Time) bool { return now.Sub(m.voted) >= m.heartbeat.Timeout }

func (m *Machine) voteCommitted() bool {
	return m.stored.Record.Member(m.stored.Self).Vote.Seq >= m.stored.Vote.Seq
}

// cast stores a vote before offering it: one that may yet be committed binds.
func (m *Machine) cast(vote Vote, now time.Time) error {
	vote.Seq = m.stored.Vote.Seq + 1
	m.stored.Vote, m.voted = vote, now
	if err := m.save(m.stored); err != nil {
		return err
	}
	return m.offer(now)
}

func (m *Machine) offer(now time.Time) error {
	m.offered = now
	return m.submit(change{Vote: new(m.stored.Vote)}, now)
}
