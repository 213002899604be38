package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/wal"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Recover implements replication.Target.
func (t *Target) Recover(ctx context.Context, history stream.History, work *watchdog.Work) (replication.Holding, error) {
	holding, err := t.recover(ctx, history, work)
	if err == nil {
		behind := t.record.Copy != nil && t.record.Copy.Why == copy.ReasonBehind
		t.adrift = holding.Contents != replication.Replica && !behind
		t.listAside()
	}
	return holding, err
}

func (t *Target) recover(ctx context.Context, history stream.History, work *watchdog.Work) (replication.Holding, error) {
	t.history, t.astray = history, false
	if err := errors.Join(t.closeReplica(nil), t.closeStaging()); err != nil {
		return replication.Holding{}, err
	}
	if under := t.record.Copy; under != nil {
		if _, err := os.Stat(stagingPath(t.opts.Path)); !errors.Is(err, fs.ErrNotExist) {
			return replication.Holding{Contents: replication.Partial, Cursor: under.Cursor.Clone()}, err
		}
		// The staging file became the replica, or someone deleted it.
		if err := t.update(func(r *record) { r.Copy = nil }); err != nil {
			return replication.Holding{}, err
		}
	}

	facts, err := t.keeper.inspect(ctx)
	ours := !t.record.Floor.Position.IsZero()
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && (facts.Info.Size() == 0 || facts.Blank && !ours):
		return replication.Holding{Contents: replication.Empty}, nil
	case errors.Is(err, page.ErrNotDatabase):
		return t.unknownContents(err.Error()), nil
	case err != nil:
		return replication.Holding{}, err
	case !ours:
		return t.unknownContents(t.opts.Path + " is a database that this standby has no record of"), nil
	case !facts.Header.WAL:
		return t.unknownContents(t.opts.Path + " is no longer in WAL mode"), nil
	case t.refuted != nil:
		return t.unknownContents(t.refuted.Error()), nil
	}

	holding, err := t.locate(ctx, work)
	if holding.Contents != replication.Replica {
		err = errors.Join(err, t.closeReplica(err))
	}
	if unreadable(err) {
		return t.unknownContents(err.Error()), nil
	}
	return holding, err
}

// unreadable reports whether files are there that don't make a database.
func unreadable(err error) bool {
	return errors.Is(err, page.ErrNotDatabase) || errors.Is(err, wal.ErrBroken)
}

// unknownContents describes data that matches no position.
func (t *Target) unknownContents(detail string) replication.Holding {
	t.astray = true
	cluster := t.record.Floor.Position.Cluster
	if t.record.Damaged {
		cluster = t.history.Head().Position.Cluster
	}
	if cluster == "" {
		return replication.Holding{Contents: replication.Foreign, Detail: detail}
	}
	return replication.Holding{Contents: replication.Diverged, Position: stream.Position{Cluster: cluster}, Detail: detail}
}

// locate opens the replica, and finds the last position that has its checksum.
func (t *Target) locate(ctx context.Context, work *watchdog.Work) (holding replication.Holding, err error) {
	floor := t.record.Floor
	t.history.Keep(floor.Position)
	if t.replica, err = openReplica(ctx, t.keeper, 0, t.undo, work); err != nil {
		return holding, err
	}
	if err := t.replica.rollback(); err != nil {
		return holding, err
	}
	state := t.replica.table.State()
	t.at = point{}
	if state == floor.State {
		t.at = floor
	}
	err = walk(ctx, t.history, floor.Position, t.history.Head().Position, work, func(next transaction, _ io.Reader) error {
		if next.mark.State == state {
			t.at = next.point()
		}
		return nil
	})
	if err != nil && !outOfReach(err) {
		return holding, err
	}
	if t.at.Position.IsZero() {
		return t.unknownContents(fmt.Sprintf("%s matches no state that the primary has had since %s", t.opts.Path, floor.Position)), nil
	}
	return replication.Holding{Contents: replication.Replica, Position: t.at.Position}, nil
}
