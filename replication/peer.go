package replication

import (
	"context"
	"errors"
	"time"

	"github.com/replagent/replagent/internal/journal"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/replication/stream"
)

const (
	// copyGrace is how long the journal is kept, beyond its size limit, for the
	// copy of a standby that has gone.
	copyGrace = time.Hour
	// maxAbsentPeers bounds the standbys that are remembered after they have gone.
	maxAbsentPeers = 256
)

// peer is a standby as its primary remembers it, across sessions. All of it is
// guarded by Primary.mu.
type peer struct {
	session *peerSession // nil while it is away
	ack     ack
	acked   time.Time
	// backlog keeps the journal that its copy still needs.
	backlog *journal.Pin
	grace   *time.Timer
}

var errReplaced = errors.New("the standby has connected again")

// join begins a session for a control link, in place of any earlier one.
func (p *Primary) join(link *wire.Link, h hello) *peerSession {
	p.mu.Lock()
	defer p.mu.Unlock()
	known := p.peers[h.Node]
	if known == nil {
		known = &peer{backlog: p.journal.NewPin(journal.Yielding)}
		p.peers[h.Node] = known
	}
	if known.session != nil {
		known.session.crew.end(errReplaced)
	}
	if known.grace != nil {
		known.grace.Stop()
	}
	known.ack.Pace = h.Pace
	known.session = &peerSession{
		primary: p, peer: known, hello: h, control: link, crew: newCrew(context.Background()),
		log: p.log.With("peer", h.Name), flushes: make(chan uint64, maxFlushes),
	}
	return known.session
}

// session returns the session that a data link belongs to, or nil.
func (p *Primary) session(h hello) *peerSession {
	p.mu.Lock()
	defer p.mu.Unlock()
	if known := p.peers[h.Node]; known != nil && known.session != nil && known.session.hello.Session == h.Session {
		return known.session
	}
	return nil
}

// leave records the end of a session.
func (p *Primary) leave(s *peerSession) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.peer.session != s {
		return
	}
	s.peer.session, s.peer.grace = nil, time.AfterFunc(copyGrace, s.peer.backlog.Release)

	var oldest string
	absent := 0
	for id, known := range p.peers {
		if known.session == nil {
			if absent++; absent == 1 || known.acked.Before(p.peers[oldest].acked) {
				oldest = id
			}
		}
	}
	if absent > maxAbsentPeers {
		delete(p.peers, oldest)
	}
}

func (k *peer) status(head stream.Position) StandbyStatus {
	status := k.ack.Status
	status.LagBytes = behind(head.Offset, k.ack.Applied.Offset)
	if k.session == nil {
		status.State, status.Ready, status.WaitingOn = StateDisconnected, false, ""
	} else {
		status.Heartbeats = k.session.heartbeats.Load()
	}
	// What it said of itself grows old if it has gone, or has frozen.
	if silence := time.Since(k.acked); status.LagBytes == 0 {
		status.LagSeconds = 0
	} else if k.session == nil || silence > 2*k.ack.Pace.Heartbeat {
		status.LagSeconds += silence.Seconds()
	}
	return status
}
