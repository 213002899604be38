package capture

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/mvcc"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// unseen holds the journaled transactions that no snapshot has seen yet.
type unseen struct {
	mu     sync.Mutex
	groups []group
}

// group is the database's transactions within one of the journal's.
type group struct {
	before stream.Position
	xids   []uint32
}

// add records the journal transaction after a position, and returns the
// position before which all are visible.
func (u *unseen) add(before stream.Position, xids []uint32) stream.Position {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(xids) > 0 {
		u.groups = append(u.groups, group{before, xids})
	}
	if len(u.groups) == 0 {
		return before
	}
	return u.groups[0].before
}

// recall finds the transactions that an earlier run may not have seen.
func (u *unseen) recall(ctx context.Context, history stream.History, settled stream.Position, work *watchdog.Work) error {
	var xids []uint32
	err := change.Scan(ctx, history, settled, history.Head().Position, func(record *change.Record, _ stream.Position, _ uint64) error {
		if work.Advance(1); record.Kind == change.Begin {
			xids = append(xids, record.XID)
		}
		return nil
	})
	if errors.Is(err, stream.ErrTrimmed) {
		return nil // a whole journal of later commits has gone by
	}
	u.add(settled, xids)
	return err
}

func (u *unseen) prune(ctx context.Context, db *server.DB) error {
	u.mu.Lock()
	none := len(u.groups) == 0
	u.mu.Unlock()
	if none {
		return nil
	}
	return db.Use(ctx, func(conn *pgx.Conn) error {
		snapshot, err := mvcc.Current(ctx, conn)
		if err != nil {
			return err
		}
		u.mu.Lock()
		defer u.mu.Unlock()
		for i := range u.groups {
			u.groups[i].xids = slices.DeleteFunc(u.groups[i].xids, snapshot.Sees)
		}
		u.groups = slices.DeleteFunc(u.groups, func(g group) bool { return len(g.xids) == 0 })
		return nil
	})
}

// settled fails with a *blockedError while a transaction before a position is invisible.
func (u *unseen) settled(ctx context.Context, db *server.DB, at stream.Position) error {
	if err := u.prune(ctx, db); err != nil {
		return err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.groups) > 0 && u.groups[0].before.Offset < at.Offset {
		return &blockedError{fmt.Sprintf("the commit of transaction %d to become visible", u.groups[0].xids[0])}
	}
	return nil
}
