package soak

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/replagent/replagent/integration/harness"
)

// The load is light, which leaves a small machine to the agents and their recoveries.
const (
	writeInterval  = 50 * time.Millisecond
	changeInterval = 250 * time.Millisecond
	migrationEvery = 3
)

// application writes to the primary's database, and carries on after any error.
type application struct {
	t  harness.T
	db database
	// written is the newest numbered transaction that was acknowledged.
	written atomic.Int64
	// migrating is set while some of the changes are to the schema.
	migrating atomic.Bool
	// The rest may be read only while there is no load.
	attempts, changes, migrations int
}

func newApplication(t harness.T, db database) *application { return &application{t: t, db: db} }

// load writes until stop is called. Then no transaction is left in doubt.
func (a *application) load() (stop func()) {
	return harness.Background(a.t, func(ctx context.Context) error {
		// A statement that was cancelled might still commit, after the comparison has begun.
		patient, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(ctx, func() { time.AfterFunc(abandonAfter, cancel) })()

		var clients errgroup.Group
		clients.Go(func() error {
			return every(ctx, writeInterval, func() error {
				if a.db.Write(patient, int(a.written.Load())+1) == nil {
					a.written.Add(1)
				}
				return nil
			})
		})
		clients.Go(func() error {
			return every(ctx, changeInterval, func() error {
				a.change(patient)
				return nil
			})
		})
		return clients.Wait()
	})
}

// abandonAfter ends the load of a run that has failed with its database still hung.
const abandonAfter = 20 * time.Second

func (a *application) change(ctx context.Context) {
	a.attempts++
	change, count := a.db.churn, &a.changes
	if a.migrating.Load() && a.attempts%migrationEvery == 0 {
		change, count = a.db.migrate, &a.migrations
	}
	if change(ctx, a.attempts) == nil {
		*count++
	}
}

// every calls step at intervals until it fails or ctx ends.
func every(ctx context.Context, interval time.Duration, step func() error) error {
	for ticks := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		if err := step(); err != nil {
			return err
		}
	}
}
