package replication

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/journal"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/watchdog"
)

// base is what every part of a node uses.
type base struct {
	log     *slog.Logger
	journal *journal.Journal
	tuned   atomic.Pointer[Tuning]
	retuned wake.Signal
}

func (b *base) tuning() *Tuning { return b.tuned.Load() }

// Node is one member of a cluster, in whichever role it has. Its methods are
// safe for concurrent use.
type Node struct {
	base
	opts    Options
	self    ha.Member
	cluster *membership
	// switcher is nil if the database cannot change role.
	switcher Switcher
	// life ends the node, and engine the present run of its engine.
	life, engine restarter
	// switching is the work of a change of role.
	switching watchdog.Work
	recast    wake.Signal
	timeline  timeline

	cast sync.Mutex
	// term ends with the present role. During a promotion both of asPrimary and
	// asStandby are set, and between roles neither.
	term        *crew
	asPrimary   *primary
	asStandby   *standby
	lostPrimary bool
	role        ha.Role
	trouble     error // between roles
}

// New opens a node's folder. Run must be called to close it again.
func New(opts Options) (*Node, error) {
	opts.Tuning = cmp.Or(opts.Tuning, DefaultTuning())
	opts.files = cmp.Or(opts.files, disk.System())
	if err := opts.validate(); err != nil {
		return nil, err
	}
	n := &Node{opts: opts}
	n.log = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	n.tuned.Store(&opts.Tuning)
	n.switcher, _ = opts.Engine.(Switcher)
	n.self = ha.Member{Name: opts.Name, Voter: opts.Voter || opts.witness(), Witness: opts.witness()}
	if opts.Listener != nil {
		n.self.Address = opts.Advertise
	}

	var err error
	if n.cluster, err = openMembership(&n.base, opts, n.self); err != nil {
		return nil, err
	}
	n.self.ID = n.cluster.self
	n.journal, err = journal.Open(journal.Options{
		Dir: filepath.Join(opts.Dir, journalName), Files: opts.files,
		MaxSize: cmp.Or(opts.JournalMaxSize, DefaultJournalMaxSize), Logger: n.log,
	})
	if err != nil {
		return nil, err
	}
	n.role = n.presentRole()
	return n, nil
}

// Run works until ctx ends, and then returns nil. It returns an error only for
// what trying again cannot mend, such as a database that is not this cluster's.
func (n *Node) Run(ctx context.Context) error {
	if f := n.opts.Fault; f != nil {
		n.log.Warn("test fault armed", "kind", f.Kind, "after", f.After)
	}
	crew := n.life.begin(ctx)
	crew.run(n.playRoles)
	crew.run(n.vote)
	crew.run(n.spreadRecord)
	crew.run(func(ctx context.Context) error { return n.journal.KeepSynced(ctx, n.engine.restart) })
	if n.opts.Listener != nil {
		crew.run(n.serve)
	}
	err := crew.wait()
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, n.closeStandby(), n.journal.Close())
}

// Retune changes the settings of a running node, waits under way included.
// The tuning must pass Validate.
func (n *Node) Retune(t Tuning) {
	n.tuned.Store(&t)
	n.retuned.Notify()
}
