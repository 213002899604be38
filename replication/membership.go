package replication

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/stream"
)

// maxOutbox bounds the Raft messages that wait to be sorted by their recipient.
const maxOutbox = 256

// membership runs a node's ha.Machine on the real clock and a real file.
type membership struct {
	*base
	self   ha.NodeID
	files  disk.FS
	dir    string
	outbox chan ha.Envelope
	// changed is for anything in standing but the lease's end.
	changed  wake.Signal
	standing atomic.Pointer[standing]
	// complaints keeps a full disk from logging at every message.
	complaints rate.Sometimes

	mu      sync.Mutex
	saved   stored
	machine *ha.Machine // nil after a failure, until it is next needed
}

// standing is the machine's last word. Reading it takes no lock, so a hung
// disk holds up neither status nor the fence.
type standing struct {
	record  ha.Record
	side    side
	serving bool
	// leased is set if the database may take writes, before leaseEnd unless that is zero.
	leased   bool
	leaseEnd time.Time
	// acknowledging is false from a vote against the primary until it is taken back.
	acknowledging bool
}

func (s *standing) votes(id ha.NodeID) bool { return s.record.Armed() && s.record.Member(id).Voter }

func (s *standing) holdsLease(now time.Time) bool {
	return s.leased && (s.leaseEnd.IsZero() || now.Before(s.leaseEnd))
}

func openMembership(b *base, opts Options, self ha.Member) (*membership, error) {
	saved, err := openStored(opts, self)
	if err != nil {
		return nil, err
	}
	m := &membership{base: b, self: saved.Self, files: opts.files, dir: opts.Dir, saved: saved, outbox: make(chan ha.Envelope, maxOutbox)}
	m.complaints.Interval = time.Second
	m.standing.Store(&standing{})
	return m, m.do(func(*ha.Machine, time.Time) error { return nil })
}

func (m *membership) look() *standing   { return m.standing.Load() }
func (m *membership) record() ha.Record { return m.look().record }

// do calls f with the machine, and publishes what it has decided.
func (m *membership) do(f func(*ha.Machine, time.Time) error) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err = m.revive(); err == nil {
		err = f(m.machine, time.Now())
	}
	now := &standing{record: m.saved.Record, side: m.saved.Side}
	if err != nil {
		// It goes on from what is stored, just as after a crash.
		m.machine = nil
		if !now.record.Armed() {
			now = m.look() // nobody can take over, so there is no reason to stop
		}
	} else {
		for _, e := range m.machine.Outbox() {
			select {
			case m.outbox <- e:
			default: // Raft sends again
			}
		}
		now.serving, now.acknowledging = m.machine.Serving(time.Now()), m.machine.Acknowledging(now.record.Epoch)
		now.leaseEnd, now.leased = m.machine.Lease(time.Now())
	}
	m.publish(now)
	return err
}

// revive makes a machine from what is stored, if there is none. The caller holds mu.
func (m *membership) revive() error {
	if m.machine != nil {
		return nil
	}
	machine, err := ha.NewMachine(m.saved.Stored, m.tuning().Heartbeat, m.save, time.Now())
	if err == nil {
		m.machine = machine
	}
	return err
}

// try is do for a caller that can do nothing about a failure.
func (m *membership) try(f func(*ha.Machine, time.Time) error) {
	if err := m.do(f); err != nil {
		m.complaints.Do(func() { m.log.Error("cannot keep the cluster record", "error", err) })
	}
}

func (m *membership) publish(now *standing) {
	before := m.standing.Swap(now)
	if now.record.Newer(before.record) || before.record.Newer(now.record) || now.record.Cluster != before.record.Cluster ||
		now.side != before.side || now.serving != before.serving || now.acknowledging != before.acknowledging ||
		now.leased != before.holdsLease(time.Now()) || now.leased != before.leased {
		m.changed.Notify()
	}
	if before.side != "" && now.record.Armed() != before.record.Armed() {
		m.log.Info("failover changed", "armed", now.record.Armed(), "voters", len(now.record.Voters()))
	}
}

func (m *membership) save(state ha.Stored) error {
	next := m.saved
	next.Stored = state
	return m.store(next)
}

func (m *membership) store(s stored) error {
	if err := s.write(m.files, m.dir); err != nil {
		return fmt.Errorf("store the cluster record: %w", err)
	}
	m.saved = s
	return nil
}

// amend changes what is stored beside the machine's own state.
func (m *membership) amend(change func(*stored)) error {
	return m.do(func(*ha.Machine, time.Time) error {
		next := m.saved
		change(&next)
		return m.store(next)
	})
}

func (m *membership) setSide(to side) error { return m.amend(func(s *stored) { s.Side = to }) }

// learn takes in a record that another node has shown.
func (m *membership) learn(r ha.Record) {
	if known := m.record(); r.Cluster == known.Cluster && r.Newer(known) {
		m.try(func(machine *ha.Machine, now time.Time) error { return machine.Learn(r, now) })
	}
}

// promise answers a push of an epoch's primary.
func (m *membership) promise(epoch stream.Epoch) (length time.Duration) {
	m.try(func(machine *ha.Machine, now time.Time) (err error) {
		length, err = machine.Promise(m.tuning().Heartbeat, epoch, now)
		return err
	})
	return length
}

func (m *membership) promised(by ha.NodeID, epoch stream.Epoch, sent time.Time, length time.Duration) {
	m.try(func(machine *ha.Machine, now time.Time) error {
		machine.Promised(by, epoch, sent, length, now)
		return nil
	})
}

// holds returns the journal's durable end, if an epoch's primary may be told of
// it. A vote reads that position under the same lock, so it never says less.
func (m *membership) holds(epoch stream.Epoch) (stream.Position, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.revive() != nil || !m.machine.Acknowledging(epoch) {
		return stream.Position{}, false
	}
	return m.journal.Durable(), true
}

// rest waits for a time, or until there is a newer record than one already known.
func (m *membership) rest(ctx context.Context, d time.Duration, known ha.Record) {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	_ = m.changed.Until(ctx, func() bool { return m.record().Newer(known) }) // either end will do
}
