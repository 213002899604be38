package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/stream"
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
	case fenced:
		err = p.switcher.Fence(ctx, &p.switching)
	case end.IsZero():
		err = p.switcher.Unfence(ctx)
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

// watchHealth notes each time that the database and the disk answer, while
// failover is armed. A primary that goes a timeout without that resigns.
func (p *primary) watchHealth(ctx context.Context) error {
	for {
		if !p.cluster.record().Armed() {
			p.set(func(c *condition) { c.sound = time.Time{} })
			if err := p.cluster.changed.Until(ctx, func() bool { return p.cluster.record().Armed() }); err != nil {
				return err
			}
			p.set(func(c *condition) { c.sound = time.Now() })
		}
		was := p.healthy()
		if err := p.ping(ctx); err == nil {
			p.mu.Lock()
			p.condition.sound = time.Now()
			p.mu.Unlock()
		} else if was && ctx.Err() == nil {
			p.log.Warn("the database is unhealthy", "error", err)
		}
		if err := wake.After(ctx, p.tuning().Heartbeat.Interval); err != nil {
			return err
		}
	}
}

func (p *primary) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.tuning().Heartbeat.Timeout)
	defer cancel()
	if c := p.look(); c.state == StateStopped && !c.paused {
		return c.err
	}
	if err := p.switcher.Ping(ctx); err != nil {
		return err
	}
	return disk.Probe(filepath.Join(p.opts.Dir, "probe"))
}

func (p *primary) healthy() bool {
	sound := p.look().sound
	return sound.IsZero() || time.Since(sound) < p.tuning().Heartbeat.Timeout+p.tuning().Heartbeat.Interval
}

func (p *primary) requireMajority(ctx context.Context, required bool) error {
	if p.switcher == nil {
		return nil
	}
	var q Quorum
	if required {
		q = quorum{p}
	}
	awaited, err := p.switcher.RequireMajority(ctx, q)
	if err != nil {
		return fmt.Errorf("set how commits are acknowledged: %w", err)
	}
	p.set(func(c *condition) { c.majority, c.awaited = required, awaited })
	return nil
}

// quorum is what the voters hold of one primary's journal.
type quorum struct{ *primary }

func (q quorum) Moved() <-chan struct{} { return q.heldMoved.Next() }

func (q quorum) Held() stream.Offset {
	own, _ := q.cluster.holds(q.epoch)
	record := q.cluster.record()
	q.mu.Lock()
	defer q.mu.Unlock()
	return ha.Majority(record, func(id ha.NodeID) stream.Offset {
		if id == q.self.ID {
			return own.Offset
		}
		if peer := q.peers[id]; peer != nil {
			return peer.held.Position.Offset
		}
		return 0
	}, cmp.Compare)
}
