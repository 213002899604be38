package majority

import (
	"sync"

	"github.com/jackc/pglogrepl"

	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
)

// maxPending bounds a Queue. Past it, the newest commits are let go together.
const maxPending = 4096

// Gate is the rule by which commits are confirmed to the server. The zero value
// lets all through. It outlives any one run of capture.
type Gate struct {
	changed wake.Signal

	mu     sync.Mutex
	quorum replication.Quorum
	// fenced and probing each hold everything back, if there is a quorum.
	fenced, probing bool
}

func (g *Gate) set(change func()) {
	g.mu.Lock()
	change()
	g.mu.Unlock()
	g.changed.Notify()
}

func (g *Gate) rule() (quorum replication.Quorum, shut bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.quorum, g.fenced || g.probing
}

// SetFenced stops or resumes the confirming of commits that wait.
func (g *Gate) SetFenced(fenced bool) { g.set(func() { g.fenced = fenced }) }

// Required reports whether commits are waiting to be confirmed. A nil Gate requires nothing.
func (g *Gate) Required() bool {
	if g == nil {
		return false
	}
	quorum, _ := g.rule()
	return quorum != nil
}

// Queue holds places in the WAL until the Gate lets them through. One goroutine uses it.
type Queue struct {
	// Gate may be nil, which lets all through.
	Gate *Gate

	pending        []place
	added, allowed pglogrepl.LSN
}

// place says that the journal, up to offset, has every commit before lsn.
type place struct {
	lsn    pglogrepl.LSN
	offset stream.Offset
}

// Add records that the journal, up to offset, has every commit before lsn.
func (q *Queue) Add(lsn pglogrepl.LSN, offset stream.Offset) {
	if lsn <= q.added {
		return
	}
	if last := len(q.pending) - 1; last >= 0 && (q.pending[last].offset == offset || len(q.pending) == maxPending) {
		q.pending = q.pending[:last]
	}
	q.added, q.pending = lsn, append(q.pending, place{lsn, offset})
}

// Allowed returns how far the server may be told, which is zero until something
// has passed. One of the channels is closed when that may have changed.
func (q *Queue) Allowed() (lsn pglogrepl.LSN, ruled, moved <-chan struct{}) {
	var (
		quorum replication.Quorum
		shut   bool
	)
	if q.Gate != nil {
		ruled = q.Gate.changed.Next()
		quorum, shut = q.Gate.rule()
	}
	switch {
	case quorum == nil:
		q.allowed, q.pending = q.added, q.pending[:0]
	case !shut && len(q.pending) > 0:
		moved = quorum.Moved()
		for held := quorum.Held(); held > 0 && len(q.pending) > 0 && q.pending[0].offset <= held; {
			q.allowed, q.pending = q.pending[0].lsn, q.pending[1:]
		}
	}
	return q.allowed, ruled, moved
}
