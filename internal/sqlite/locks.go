package sqlite

import (
	"context"

	"github.com/replagent/replagent/internal/sqlite/gate"
	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/sys"
	"github.com/replagent/replagent/watchdog"
)

// takeGuard returns once the WAL cannot start again.
func takeGuard(ctx context.Context, db *live.DB, g *gate.Gate) error {
	return insist(ctx, func() (bool, error) {
		index, err := db.Index(ctx)
		if err != nil {
			return false, err
		}
		return g.Guard(index)
	})
}

// freeze returns once the WAL cannot start again and no checkpoint can run.
func freeze(ctx context.Context, db *live.DB, g *gate.Gate, work *watchdog.Work) error {
	if err := takeGuard(ctx, db, g); err != nil {
		return err
	}
	if frozen, err := g.Freeze(); frozen || err != nil {
		return err
	}
	defer work.Wait("a checkpoint of " + db.File.Name())()
	return insist(ctx, g.Freeze)
}

// insist tries for a lock until it has it. It hardly pauses, since an
// application that checkpoints after every commit leaves only instants between.
func insist(ctx context.Context, try func() (bool, error)) error {
	for ; ctx.Err() == nil; sys.Nap(shortestNap) {
		if ok, err := try(); ok || err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
