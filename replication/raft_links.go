package replication

import (
	"context"
	"errors"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/watchdog"
)

// maxRaftQueue bounds the messages that wait for one voter.
const maxRaftQueue = 64

// raftLink carries this node's Raft messages to one voter.
type raftLink struct {
	address string
	queue   chan ha.Envelope
	crew    *crew
}

// vote ticks the machine and sends its messages, while this node has a seat.
func (n *Node) vote(ctx context.Context) error {
	seated := func() bool { return n.cluster.look().votes(n.self.ID) }
	for ctx.Err() == nil && n.cluster.changed.Until(ctx, seated) == nil {
		links := map[ha.NodeID]*raftLink{}
		ticker := time.NewTicker(n.tickPeriod())
		for seated() && ctx.Err() == nil {
			select {
			case e := <-n.cluster.outbox:
				n.route(ctx, links, e)
			case <-ticker.C:
				ticker.Reset(n.tickPeriod())
				n.tick()
				prune(links, n.cluster.record())
			case <-ctx.Done():
			}
		}
		ticker.Stop()
		prune(links, ha.Record{})
	}
	return nil
}

func (n *Node) tickPeriod() time.Duration {
	return max(n.tuning().Heartbeat.Timeout/ha.TicksPerTimeout, time.Millisecond)
}

func (n *Node) tick() {
	var local ha.Local
	record := n.cluster.record()
	switch _, p, s := n.roles(); {
	case p != nil && p.epoch == record.Epoch:
		local.Healthy = p.healthy()
	case record.Primary == n.self.ID:
		local.Healthy = true // it has only just been chosen
	case s != nil:
		local = s.local(record)
	}
	n.cluster.try(func(machine *ha.Machine, now time.Time) error {
		if machine.Record().Epoch != record.Epoch {
			return nil // what is known of this node is about another epoch
		}
		local.Position = n.journal.Durable()
		return machine.Tick(n.tuning().Heartbeat, local, now)
	})
}

func (n *Node) route(ctx context.Context, links map[ha.NodeID]*raftLink, e ha.Envelope) {
	link := links[e.To]
	if link == nil {
		link = &raftLink{address: n.cluster.record().Member(e.To).Address, queue: make(chan ha.Envelope, maxRaftQueue), crew: newCrew(ctx)}
		links[e.To] = link
		link.crew.run(func(ctx context.Context) error {
			for {
				n.log.Debug("Raft link closed", "address", redact(link.address), "cause", errorText(n.sendRaft(ctx, link)))
				if err := wake.After(ctx, 2*n.tickPeriod()); err != nil {
					return err
				}
				for len(link.queue) > 0 {
					<-link.queue // out of date by now
				}
			}
		})
	}
	select {
	case link.queue <- e:
	default: // Raft sends again
	}
}

// prune closes the links to nodes that are not voters at that address any more.
func prune(links map[ha.NodeID]*raftLink, record ha.Record) {
	for id, link := range links {
		if m := record.Member(id); !m.Voter || m.Address != link.address {
			link.crew.end(nil)
			_ = link.crew.wait() // it ends only in this way
			delete(links, id)
		}
	}
}

// sendRaft runs one connection of a link, from when there is something to send.
func (n *Node) sendRaft(ctx context.Context, to *raftLink) error {
	var e ha.Envelope
	next := func(ctx context.Context) bool {
		select {
		case e = <-to.queue:
			return true
		case <-ctx.Done():
			return false
		}
	}
	if !next(ctx) {
		return context.Cause(ctx)
	}
	// A dial into a partition must not outlast the partition by much.
	dialling, cancel := context.WithTimeout(ctx, n.tuning().Heartbeat.Timeout)
	defer cancel()
	link, _, err := n.dial(dialling, to.address, hello{Purpose: purposeRaft})
	if err != nil {
		return err
	}
	crew := n.guardLink(ctx, link)
	crew.run(func(context.Context) error { _, _, err := link.Receive(only()); return err })
	crew.run(func(ctx context.Context) error {
		for {
			if err := send(link, kindRaft, e); err != nil || !next(ctx) {
				return err
			}
		}
	})
	return crew.wait()
}

// receiveRaft feeds another voter's messages to the machine.
func (n *Node) receiveRaft(ctx context.Context, link *wire.Link) {
	crew := n.guardLink(ctx, link)
	crew.run(func(context.Context) error {
		for limits := only(kindRaft); ; {
			_, body, err := link.Receive(limits)
			if err == nil {
				err = handle(body, func(e ha.Envelope) error {
					return n.cluster.do(func(machine *ha.Machine, now time.Time) error { return machine.Step(e, now) })
				})
			}
			if errors.Is(err, ha.ErrForgotten) {
				n.life.restart(fatalError{err})
			}
			if err != nil {
				return err
			}
		}
	})
	n.log.Debug("Raft link closed", "address", link.RemoteAddr().String(), "cause", crew.wait().Error())
}

// guardLink returns a crew that pings a link between voters, and ends, with the
// link, after a heartbeat timeout in which no byte has come back.
func (n *Node) guardLink(ctx context.Context, link *wire.Link) *crew {
	crew := newCrew(ctx)
	link.CloseWith(crew.ctx)
	idle := watchdog.NewGuard(watchdog.ErrIdle, func() time.Duration { return n.tuning().Heartbeat.Timeout })
	idle.Arm()
	link.OnBytes(idle.Feed)
	crew.run(idle.Run)
	crew.run(func(ctx context.Context) error {
		return link.KeepAlive(ctx, func() (time.Duration, <-chan struct{}) { return n.tuning().Heartbeat.Interval, nil })
	})
	return crew
}
