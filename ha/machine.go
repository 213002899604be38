package ha

import (
	"errors"
	"time"

	"github.com/replagent/replagent/replication/stream"
)

// Stored is what a Machine needs to find again after a restart.
type Stored struct {
	Self   NodeID `json:"self"`
	Record Record `json:"record"`
	// Vote is the last that this node cast in Record.Epoch, committed or not.
	Vote Vote `json:"vote,omitzero"`
	// Promise is how long its acknowledgements last promised.
	Promise time.Duration `json:"promise,omitempty"`
	Log     *Log          `json:"log,omitempty"`
}

// Local is what a node knows of itself at a tick.
type Local struct {
	// Following is set while liveness holds for this epoch's primary.
	Following bool
	// Healthy is set while its database could take writes. A standby must also
	// be able to catch up with From, one of the record's Holders.
	Healthy bool
	From    NodeID
	// Position is the durable end of its journal.
	Position stream.Position
}

// Machine is one node's part in choosing the primary. It reads no clock and has
// no goroutine: time and messages go in, and decisions come out. It is not
// safe for concurrent use.
//
// It calls save before it acts on anything that must outlast a crash. Once
// save has failed it is of no further use, and a new one is made from what
// was stored.
type Machine struct {
	stored    Stored
	save      func(Stored) error
	heartbeat Heartbeat
	consensus *consensus
	outbox    []Envelope

	// As a standby: it does not vote against the primary before this.
	promised time.Time
	// When it cast its vote, and when it last offered it.
	voted, offered time.Time
	lease          lease
}

// NewMachine returns a machine that has just started.
func NewMachine(stored Stored, h Heartbeat, save func(Stored) error, now time.Time) (*Machine, error) {
	m := &Machine{stored: stored, save: save, heartbeat: h, voted: now}
	// It may have made a promise an instant before it stopped.
	m.promised = now.Add(max(h.Timeout, stored.Promise))
	// Nor can it know what became of its epoch meanwhile.
	m.lease = lease{mustResume: true}
	return m, m.settle(now, false)
}

// Stored returns the machine's state.
func (m *Machine) Stored() Stored { return m.stored }

// Record returns the newest record that it knows. It must not be changed.
func (m *Machine) Record() Record { return m.stored.Record }

// Outbox returns the messages to send since the last call.
func (m *Machine) Outbox() []Envelope {
	out := m.outbox
	m.outbox = nil
	return out
}

func (m *Machine) leads() bool { return m.stored.Record.Primary == m.stored.Self }

// Learn takes in a record of this cluster from another node.
func (m *Machine) Learn(r Record, now time.Time) error {
	if r.Cluster != m.stored.Record.Cluster || !r.Newer(m.stored.Record) {
		return nil
	}
	return m.Adopt(r, now)
}

// Adopt takes a record in place of the present one, whichever is newer.
func (m *Machine) Adopt(r Record, now time.Time) error {
	m.believe(r, now)
	return m.settle(now, true)
}

func (m *Machine) believe(r Record, now time.Time) {
	old := m.stored.Record
	if r.Cluster != old.Cluster || r.Epoch != old.Epoch || r.Primary != old.Primary {
		// The new primary gets a whole timeout in which to be heard from.
		m.stored.Vote, m.lease = Vote{}, lease{}
		m.promise(now)
	} else if r.Group != old.Group || r.Member(m.stored.Self).Seat != old.Member(m.stored.Self).Seat {
		// A vote goes with its seat. If it is still to be committed, this outranks it.
		m.stored.Vote = Vote{Seq: m.stored.Vote.Seq}
		if m.stored.Vote != r.Member(m.stored.Self).Vote {
			m.stored.Vote.Seq++
		}
	}
	m.stored.Record = r
}

// Step takes in a Raft message.
func (m *Machine) Step(e Envelope, now time.Time) error {
	if m.consensus == nil {
		return nil
	}
	if err := m.consensus.step(e); err != nil {
		return err
	}
	return m.settle(now, false)
}

// Tick is called TicksPerTimeout times in each timeout, while the record is armed.
func (m *Machine) Tick(h Heartbeat, local Local, now time.Time) error {
	m.heartbeat = h
	if m.consensus == nil {
		return nil
	}
	m.consensus.node.Tick()
	vote, cast := m.standbyVote(local, now)
	if m.leads() {
		vote, cast = m.primaryVote(local, now)
	}
	if cast {
		return m.cast(vote, now)
	}
	if !m.voteCommitted() && now.Sub(m.offered) >= h.Timeout/10 {
		return m.offer(now)
	}
	return m.settle(now, false)
}

// submit applies a change, or offers it to Raft if failover is armed.
func (m *Machine) submit(c change, now time.Time) error {
	c.Epoch, c.By, c.Roster = m.stored.Record.Epoch, m.stored.Self, m.stored.Record.Roster
	if m.consensus != nil {
		return errors.Join(m.consensus.propose(c), m.settle(now, false))
	}
	if next, changed := m.stored.Record.apply(c); changed && m.leads() && !m.stored.Record.Armed() {
		return m.Adopt(next, now)
	}
	return nil
}

// settle brings Raft and the record into line with each other, and stores them.
func (m *Machine) settle(now time.Time, dirty bool) error {
	var out []Envelope
	for {
		reseated, err := m.takeSeat()
		if err != nil {
			return err
		}
		if dirty = dirty || reseated; m.consensus == nil {
			break
		}
		log, envelopes, err := m.consensus.settle()
		if err != nil {
			return err
		}
		if out = append(out, envelopes...); log != nil {
			m.stored.Log, dirty = log, true
		}
		if !m.consensus.record.Newer(m.stored.Record) {
			break
		}
		m.believe(m.consensus.record, now)
	}
	if dirty {
		if err := m.save(m.stored); err != nil {
			return err
		}
	}
	m.outbox = append(m.outbox, out...)
	return nil
}

// takeSeat runs Raft just while the record gives this node a seat, and reports
// whether the stored log has changed.
func (m *Machine) takeSeat() (changed bool, err error) {
	record, log := m.stored.Record, m.stored.Log
	seat := record.Member(m.stored.Self).Seat
	if !record.Armed() || seat == 0 {
		m.consensus, m.stored.Log = nil, nil
		return log != nil, nil
	}
	if changed = log == nil || log.Seat != seat || log.Snapshot.Group != record.Group; changed {
		m.consensus, m.stored.Log = nil, newLog(seat, record)
	}
	if m.consensus == nil {
		m.consensus, err = openConsensus(m.stored.Log)
	}
	return changed, err
}
