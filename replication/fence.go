package replication

import (
	"context"
	"errors"
	"time"

	"github.com/replagent/replagent/ha"
)

// mayWrite reports whether the database should be open, and whether it must
// be fenced. A lone primary that is starting is neither: its application is
// left alone.
func (p *primary) mayWrite() (open, fenced bool) {
	c, standing := p.look(), p.cluster.look()
	allowed := standing.holdsLease(time.Now()) && standing.record.Epoch == p.epoch && !c.handingOver && c.displaced == nil
	open = allowed && c.captured && c.greeted
	return open, !allowed || (!open && standing.record.Armed())
}

// keepFence opens and fences the database as the lease comes and goes, and
// fences it at the end unless nobody could take over.
func (p *primary) keepFence(ctx context.Context) error {
	defer func() {
		if record := p.cluster.record(); record.Armed() || record.Epoch != p.epoch {
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.tuning().Heartbeat.Interval)
			defer cancel()
			p.logFence(p.setFence(last, true))
		}
	}()
	for ctx.Err() == nil {
		changed, decided := p.changed.Next(), p.cluster.changed.Next()
		var again <-chan time.Time
		var err error
		c := p.look()
		switch open, fenced := p.mayWrite(); {
		case fenced && !c.fenced:
			err = p.setFence(ctx, true)
		case open && !c.open:
			err = p.setFence(ctx, false)
		case open && !p.cluster.look().leaseEnd.IsZero():
			again = time.After(time.Until(p.cluster.look().leaseEnd))
		}
		if err != nil && ctx.Err() == nil {
			p.logFence(err)
			again, changed = time.After(p.tuning().Heartbeat.Interval/2), nil
		}
		select {
		case <-again:
		case <-changed:
		case <-decided:
		case <-ctx.Done():
		}
	}
	return nil
}

func (p *primary) logFence(err error) {
	if err != nil {
		p.log.Error("cannot move the fence", "error", err)
	}
}

func (p *primary) setFence(ctx context.Context, fenced bool) (err error) {
	if p.look().fenced && fenced {
		return nil
	}
	p.set(func(c *condition) { c.open, c.fenced = false, false })
	p.noteRole(func() {})
	switch end := p.cluster.look().leaseEnd; {
	case p.switcher == nil:
	case fenced || end.IsZero():
		err = p.moveFence(ctx, fenced)
	default:
		// The fence must be free to go back up when the lease ends.
		leased, cancel := context.WithDeadline(ctx, end)
		defer cancel()
		err = p.switcher.Unfence(leased)
	}
	if err != nil {
		return err
	}
	if record := p.cluster.record(); fenced || record.Armed() || record.Epoch > 1 {
		p.log.Info("fence changed", "fenced", fenced, "epoch", p.epoch)
	}
	p.set(func(c *condition) { c.open, c.fenced = !fenced, fenced })
	p.noteRole(func() {})
	return nil
}

// meetStranger takes in another cluster's record. If that cluster lists this
// lone node as a member, this node was wiped, and has founded a cluster by mistake.
func (p *primary) meetStranger(theirs ha.Record) {
	if ours := p.cluster.record(); !theirs.Armed() || ours.Armed() || len(ours.Members) > 1 {
		return
	}
	for _, m := range theirs.Members {
		if m.Name == p.self.Name && m.Address == p.self.Address && p.look().displaced == nil {
			err := errors.New("another cluster lists this node as a member, so its data directory was probably lost: " +
				"start it with --follow and --overwrite to rejoin")
			p.log.Error("taking no writes", "error", err)
			p.set(func(c *condition) { c.displaced = err })
		}
	}
}
