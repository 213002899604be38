package replication

import (
	"errors"
	"time"

	"github.com/replagent/replagent/ha"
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
// guarded by primary.mu.
type peer struct {
	session *peerSession // nil while it is away
	ack     ack
	acked   time.Time
	held    held
	member  ha.Member
	// backlog keeps the journal that its copy still needs.
	backlog *journal.Pin
	grace   *time.Timer
}

var errReplaced = errors.New("the standby has connected again")

// join begins a session for a control link, in place of any earlier one.
// The caller holds mu.
func (p *primary) join(link *wire.Link, h hello) *peerSession {
	known := p.peers[h.Member.ID]
	if known == nil {
		known = &peer{backlog: p.journal.NewPin(journal.Yielding)}
		p.peers[h.Member.ID] = known
	}
	if known.session != nil {
		known.session.crew.end(errReplaced)
	} else {
		p.present++
	}
	if known.grace != nil {
		known.grace.Stop()
	}
	known.member, known.ack.Pace = h.Member, h.Pace
	known.session = &peerSession{
		primary: p, peer: known, hello: h, control: link, crew: newCrew(p.crew.ctx),
		log: p.log.With("peer", h.Member.Name), flushes: make(chan uint64, maxFlushes),
		began: time.Now(), found: p.journal.Head().Position,
	}
	return known.session
}

// session returns the session that a data link belongs to, or nil. The caller holds mu.
func (p *primary) session(h hello) *peerSession {
	if known := p.peers[h.Member.ID]; known != nil && known.session != nil && known.session.hello.Session == h.Session {
		return known.session
	}
	return nil
}

func (p *primary) connected(id ha.NodeID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.peers[id] != nil && p.peers[id].session != nil
}

// leave records the end of a session.
func (p *primary) leave(s *peerSession) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.peer.session != s {
		return
	}
	s.peer.session, s.peer.grace = nil, time.AfterFunc(copyGrace, s.peer.backlog.Release)
	p.present--

	var oldest ha.NodeID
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
	status.Witness, status.LagBytes = k.member.Witness, behind(head.Offset, k.ack.Applied.Offset)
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
