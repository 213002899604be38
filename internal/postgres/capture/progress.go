package capture

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/replagent/replagent/watchdog"
)

// passIdle moves on over WAL that held nothing for the journal.
func (a *appender) passIdle(reached pglogrepl.LSN, reply bool) error {
	if a.rewound && reached >= a.mark.LSN {
		return a.abandon()
	}
	if reached != 0 {
		a.advance(reached, 0)
	}
	switch {
	case a.reached.Load() <= a.confirmed.Load():
	case reply || time.Since(a.saved) >= idlePeriod/2:
		if err := a.confirmIdle(); err != nil {
			return err
		}
	case a.idleDue == nil && a.opts.Gate.Required():
		a.idleDue = time.After(idleGrace)
	}
	if reply {
		a.asked.Store(true)
		a.nudge()
	}
	return nil
}

// confirmIdle confirms all that has been reached, once a restart would know of that.
func (a *appender) confirmIdle() error {
	reached := pglogrepl.LSN(a.reached.Load())
	if a.idleDue = nil; a.rewound || uint64(reached) <= a.confirmed.Load() {
		return nil
	}
	if err := save(a.opts.Dir, idleFile, &idle{a.mark.Origin, a.mark.LSN, reached}); err != nil {
		return fmt.Errorf("record how far the slot is: %w", err)
	}
	a.saved = time.Now()
	a.advance(reached, reached)
	return nil
}

func (a *appender) advance(reached, confirmed pglogrepl.LSN) {
	a.reached.Store(max(a.reached.Load(), uint64(reached)))
	a.progress.Notify()
	if uint64(confirmed) > a.confirmed.Load() {
		a.confirmed.Store(uint64(confirmed))
		a.nudge()
	}
}

func (a *appender) nudge() {
	select {
	case a.moved <- struct{}{}:
	default:
	}
}

// await returns once the journal has every commit before lsn. Each step towards it counts as work.
func (a *appender) await(ctx context.Context, lsn pglogrepl.LSN, work *watchdog.Work) error {
	last := a.reached.Load()
	return a.progress.Until(ctx, func() bool {
		now := a.reached.Load()
		work.Advance(now - last)
		last = now
		return now >= uint64(lsn)
	})
}
