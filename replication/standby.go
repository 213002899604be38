package replication

import (
	"context"
	"errors"
	"sync"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/journal"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/watchdog"
)

// Standby follows a primary and keeps a replica of its database.
type Standby struct {
	node
	opts       StandbyOptions
	replica    replica
	controller *ha.Controller
	// attempt is the present data link, from before it is dialled.
	attempt restarter
	changed wake.Signal
	// One flush and one comparison are under way at a time.
	flushing, verifying turn

	// Each data guard doubles on its own.
	idleFirings, copyFirings, streamFirings watchdog.Escalation[arrival]

	mu         sync.Mutex
	control    *controlLink // nil, or perhaps ended, while there is no primary
	receiver   *receiver    // nil while there is no data link
	primary    string
	report     report
	lag        lagClock
	reconnects map[Cause]int
	linkError  error
}

// NewStandby opens the journal. Run must be called to close it again.
func NewStandby(opts StandbyOptions) (*Standby, error) {
	if len(opts.Follow) == 0 {
		return nil, errors.New("a standby needs a primary to follow")
	}
	s := &Standby{opts: opts, reconnects: map[Cause]int{}, flushing: newTurn(), verifying: newTurn()}
	if err := s.open(opts.Options); err != nil {
		return nil, err
	}
	s.controller = ha.NewController(func() ha.Heartbeat { return s.tuning().Heartbeat })
	s.replica = replica{
		node: &s.node, target: opts.Target, overwrite: opts.Overwrite,
		abandon: func(err error) { s.attempt.restart(&localError{err}) },
		stalled: s.supervisorFired,
		needed:  s.journal.NewPin(journal.Firm), loads: make(chan *load), looks: make(chan chan error),
		holds: make(chan *hold),
	}
	return s, nil
}

// Run works until ctx ends, and then returns nil. It returns an error only
// for what trying again cannot mend, such as a database that is not this
// cluster's, and the error then wraps ErrFatal.
func (s *Standby) Run(ctx context.Context) error {
	crew := newCrew(ctx)
	crew.run(s.replica.keepWorking)
	crew.run(s.keepConnected)
	crew.run(s.supervise)
	crew.run(func(ctx context.Context) error { s.controller.Run(ctx); return nil })
	crew.run(func(ctx context.Context) error { return s.journal.KeepSynced(ctx, s.replica.engine.restart) })
	if s.opts.Listener != nil {
		crew.run(func(ctx context.Context) error {
			return s.serve(ctx, s.opts.Listener, s.opts.TLS, func(*wire.Link, hello) (welcome, func(context.Context)) {
				return welcome{Refusal: "it is a standby, not the primary"}, nil
			})
		})
	}
	err := crew.wait()
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, s.journal.Close())
}

// update changes what mu guards.
func (s *Standby) update(change func()) {
	s.mu.Lock()
	change()
	s.mu.Unlock()
	s.changed.Notify()
}
