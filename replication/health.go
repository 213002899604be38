package replication

import (
	"context"
	"path/filepath"
	"time"

	"github.com/replagent/replagent/internal/wake"
)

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
	return p.opts.files.Probe(filepath.Join(p.opts.Dir, "probe"))
}

func (p *primary) healthy() bool {
	sound := p.look().sound
	return sound.IsZero() || time.Since(sound) < p.tuning().Heartbeat.Timeout+p.tuning().Heartbeat.Interval
}
