package replication

import (
	"context"
	"time"

	"github.com/replagent/replagent/internal/wake"
)

// ackGap is the least time between two acknowledgements.
const ackGap = 50 * time.Millisecond

// acknowledge tells the primary where this node stands, after each push and each change.
func (c *controlLink) acknowledge(ctx context.Context) error {
	s := c.standby
	for {
		pushed, changed, applied, retuned := c.pushed.Next(), s.changed.Next(), s.replica.changed.Next(), s.retuned.Next()
		a, record := s.ack(), s.cluster.record()
		s.mu.Lock()
		if a.Promise = c.promise; record.Version > c.shown.Version {
			a.Record = &record
		}
		s.mu.Unlock()
		if err := send(c.link, kindAck, a); err != nil {
			return err
		}
		select {
		case <-pushed:
		case <-changed:
		case <-applied:
		case <-retuned:
		case <-ctx.Done():
		}
		// Waiting after the change, not after the send, keeps this off the
		// processor while that change is on its way to readers.
		if err := wake.After(ctx, min(ackGap, s.tuning().Heartbeat.Interval/4)); err != nil {
			return err
		}
	}
}

// confirm tells the primary what is durable here. If something is waiting for
// that, it syncs the journal at once.
func (c *controlLink) confirm(ctx context.Context) error {
	s := c.standby
	var streaming *receiver
	for told := (held{}); ; {
		moved, changed, applied, decided := s.journal.Changed(), s.changed.Next(), s.replica.changed.Next(), s.cluster.changed.Next()
		s.mu.Lock()
		handover := c.handover
		// A winner that was still fetching had to pass over a position that it lacked.
		if r := s.receiver; r != nil && r != streaming && r.phase == phaseStream {
			streaming, told = r, held{}
		}
		s.mu.Unlock()
		if handover || s.replica.awaited.Load() {
			if err := s.journal.Sync(); err != nil {
				s.engine.restart(err)
			}
		}

		at, ok := s.cluster.holds(c.epoch)
		v := s.replica.look() // second, since a replica stops being whole before its journal is reset
		now := held{Position: at, Whole: v.whole(), Applied: handover && v.whole() && v.holding.Position == at}
		if ok && now != told {
			if err := send(c.link, kindHeld, now); err != nil {
				return err
			}
			told = now
		}
		if !handover && v.whole() {
			applied = nil // a replica is rarely lost, and the next report finds that out
		}
		select {
		case <-moved:
		case <-changed:
		case <-applied:
		case <-decided:
		case <-ctx.Done():
			return nil
		}
	}
}
