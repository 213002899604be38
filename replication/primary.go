package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Primary captures a database and serves its standbys.
type Primary struct {
	node
	opts    PrimaryOptions
	work    watchdog.Work
	engine  restarter
	changed wake.Signal

	mu        sync.Mutex
	state     State
	lastError error
	peers     map[string]*peer // by node id
}

// NewPrimary opens the journal. Run must be called to close it again.
func NewPrimary(opts PrimaryOptions) (*Primary, error) {
	if opts.Cluster == "" {
		return nil, errors.New("a primary needs a cluster id")
	}
	p := &Primary{opts: opts, state: StateStarting, peers: map[string]*peer{}}
	if err := p.open(opts.Options); err != nil {
		return nil, err
	}
	if p.journal.Head().Position.Cluster != opts.Cluster {
		// The random hash keeps this history apart from one that was lost.
		if err := p.journal.Reset(stream.Position{Cluster: opts.Cluster, Epoch: 1, Hash: rand.Uint64()}); err != nil {
			return nil, errors.Join(err, p.journal.Close())
		}
	}
	return p, nil
}

// Run works until ctx ends, and then returns nil. It returns an error only
// for what trying again cannot mend.
func (p *Primary) Run(ctx context.Context) error {
	if f := p.opts.Fault; f != nil {
		p.log.Warn("test fault armed", "kind", f.Kind, "after", f.After)
	}
	crew := newCrew(ctx)
	crew.run(p.keepCapturing)
	crew.run(func(ctx context.Context) error { return p.journal.KeepSynced(ctx, p.engine.restart) })
	crew.run(func(ctx context.Context) error { return p.serve(ctx, p.opts.Listener, p.opts.TLS, p.answer) })
	err := crew.wait()
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, p.journal.Close())
}

// answer decides what becomes of a link whose hello is proved.
func (p *Primary) answer(link *wire.Link, h hello) (welcome, func(context.Context)) {
	w := welcome{Report: p.report()}
	switch session := p.session(h); {
	case h.Engine != p.identity.Engine || h.Node == p.identity.Node || h.Purpose == purposeProbe:
		return w, nil // the welcome shows the dialer what it has reached
	case h.Purpose == purposeControl:
		session = p.join(link, h)
		return w, func(ctx context.Context) { session.run(ctx, w.Report) }
	case session == nil:
		w.Refusal = "its control link is gone"
	case h.Purpose == purposeData:
		return w, func(context.Context) { session.serveData(link) }
	case h.Purpose == purposeVerify:
		return w, func(context.Context) { session.serveVerify(link) }
	default:
		w.Refusal = fmt.Sprintf("it has no link for %q", clip(string(h.Purpose)))
	}
	return w, nil
}

func (p *Primary) report() report {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := report{Head: p.journal.Head().Position, Capturing: p.state == StateStreaming}
	if !r.Capturing {
		r.Trouble = clip(cmp.Or(p.work.WaitingOn(), errorText(p.lastError), "starting"))
	}
	return r
}

// Status returns the state of the primary and of each standby that it knows.
func (p *Primary) Status() Status {
	head := p.journal.Head().Position
	p.mu.Lock()
	defer p.mu.Unlock()
	status := newStatus(p.identity.Name, ha.RolePrimary, nil)
	status.State, status.Ready = p.state, p.state == StateStreaming
	status.Primary, status.Epoch, status.Position = p.identity.Name, head.Epoch, head.String()
	status.WaitingOn, status.LastError = p.work.WaitingOn(), errorText(p.lastError)
	for _, peer := range p.peers {
		if !peer.acked.IsZero() {
			status.Standbys = append(status.Standbys, peer.status(head))
		}
	}
	slices.SortFunc(status.Standbys, func(a, b StandbyStatus) int { return cmp.Compare(a.Name, b.Name) })
	return status
}

// WaitStandbys returns once n standbys durably hold everything that the
// database had committed when the call began.
func (p *Primary) WaitStandbys(ctx context.Context, n int) error {
	target, err := p.flush(ctx)
	if err != nil {
		return err
	}
	return p.changed.Until(ctx, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		holders := 0
		for _, peer := range p.peers {
			if at := peer.ack.Durable; at.Offset >= target.Offset && p.journal.Contains(at) == nil {
				holders++
			}
		}
		return holders >= n
	})
}
