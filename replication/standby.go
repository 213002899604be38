package replication

import (
	"context"
	"sync"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/journal"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/watchdog"
)

// standby is a node for as long as its database is a replica. That goes on a
// little after it has been chosen as primary, while it applies the last of the journal.
type standby struct {
	*Node
	replica    replica
	working    *crew
	controller *ha.Controller
	// attempt is the present data link, from before it is dialled.
	attempt restarter
	changed wake.Signal
	// One flush, one comparison and one promotion are under way at a time.
	flushing, verifying, promoting wake.Turn

	// Each data guard doubles on its own.
	idleFirings, copyFirings, streamFirings watchdog.Escalation[arrival]

	mu          sync.Mutex
	control     *controlLink // nil, or perhaps ended, while there is no primary
	receiver    *receiver    // nil while there is no data link
	primaryName string
	report      report
	lag         lagClock
	reconnects  map[Cause]int
	linkError   error
	candidacy   candidacy
}

// startStandby sets a replica to work on a target, until close. If the replica
// cannot go on, it ends the node.
func (n *Node) startStandby(target Target) *standby {
	s := &standby{
		Node: n, working: newCrew(context.Background()), reconnects: map[Cause]int{},
		flushing: wake.NewTurn(), verifying: wake.NewTurn(), promoting: wake.NewTurn(),
	}
	s.controller = ha.NewController(func() ha.Heartbeat { return s.tuning().Heartbeat })
	s.replica = replica{
		base: &n.base, target: target, overwrite: n.opts.Overwrite, engine: &n.engine,
		abandon: func(err error) { s.attempt.restart(&localError{err}) },
		stalled: s.supervisorFired,
		needed:  s.journal.NewPin(journal.Firm),
		loads:   make(chan *load), looks: make(chan chan error), holds: make(chan *hold),
	}
	s.working.run(func(ctx context.Context) error {
		if err := s.replica.keepWorking(ctx); ctx.Err() == nil {
			n.life.restart(err)
		}
		return nil
	})
	return s
}

// close stops the replica and closes the target.
func (s *standby) close() error {
	s.working.end(nil)
	_ = s.working.wait() // a failure has gone to the node
	s.replica.needed.Release()
	return s.replica.target.Close()
}

// followPrimary keeps links to the primary until ctx ends.
func (s *standby) followPrimary(ctx context.Context) error {
	crew := newCrew(ctx)
	crew.run(s.keepConnected)
	crew.run(s.followEpochs)
	crew.run(s.supervise)
	crew.run(s.campaign)
	crew.run(func(ctx context.Context) error { s.controller.Run(ctx); return nil })
	return crew.wait()
}

// update changes what mu guards.
func (s *standby) update(change func()) {
	s.mu.Lock()
	change()
	s.mu.Unlock()
	s.changed.Notify()
}
