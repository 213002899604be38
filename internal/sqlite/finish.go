package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Finish implements copy.Target.
func (t *Target) Finish(ctx context.Context, history stream.History, end stream.Position, work *watchdog.Work) (stream.Position, error) {
	t.history = history
	s, cursor, err := t.resumeCopy(ctx, work)
	if err != nil {
		return stream.Position{}, err
	}
	reached, err := t.overlay(ctx, s, cursor.Plan.Start, end, work)
	if err == nil {
		err = t.install(ctx, s, reached, work)
	}
	if err == nil {
		err = t.update(func(r *record) { r.Copy, r.Damaged, r.Copied = nil, false, s.layout.Start })
	}
	// The staging file may have become the database, and closing it then would
	// drop the locks on that, so install has closed it by now if it did.
	if err = errors.Join(err, t.closeStaging()); err != nil {
		return stream.Position{}, errors.Join(err, t.closeReplica(err))
	}
	t.at, t.refuted, t.astray, t.floorAt = reached, nil, false, time.Now()
	t.adrift = false
	t.listAside()
	history.Keep(t.at.Position)
	return t.at.Position, nil
}

// overlay writes the journal over the copied pages, which makes them one state,
// and proves that by its checksum.
func (t *Target) overlay(ctx context.Context, s *staging, start, end stream.Position, work *watchdog.Work) (point, error) {
	// An earlier attempt may have written up to any head that the journal had,
	// so each goes all the way, and none past what is durable.
	head := t.history.Head().Position
	if head.Offset < end.Offset {
		return point{}, fmt.Errorf("the journal ends at %s, before the copy's end at %s", head, end)
	}
	if err := t.history.Sync(); err != nil {
		return point{}, err
	}
	size, unchecked := s.table.Size(), int64(0)
	write := func(n page.Number, data []byte) error {
		if unchecked -= int64(size); unchecked < 0 {
			if err := s.room(roomBytes); err != nil {
				return err
			}
			unchecked = roomBytes
		}
		_, err := s.file.WriteAt(data, size.Offset(n))
		return err
	}
	reached := point{Position: start, State: s.layout.Start}
	err := walk(ctx, t.history, start, head, work, func(next transaction, body io.Reader) error {
		reached = next.point()
		return replay(ctx, s.table, &t.decoder, next, body, work, write)
	})
	if s.table.Resize(reached.State.Pages); err == nil && s.table.State() != reached.State {
		err = fmt.Errorf("%w at %s", errMismatch, reached.Position)
	}
	if errors.Is(err, errMismatch) || outOfReach(err) {
		return point{}, fmt.Errorf("%w: %w", copy.ErrStalePlan, err)
	} else if err != nil {
		return point{}, err
	}
	if err := s.file.Truncate(size.Bytes(reached.State.Pages)); err != nil {
		return point{}, err
	}
	return reached, s.file.Sync()
}

// install makes the staged state the database's, and opens the replica.
func (t *Target) install(ctx context.Context, s *staging, staged point, work *watchdog.Work) error {
	replaced, _ := os.Stat(t.opts.Path) // nil if there is none, and inspect reports any other error
	facts, err := t.keeper.inspect(ctx)
	if err == nil {
		if t.replica, err = openReplica(ctx, t.keeper, staged.State.Size, t.undo, work); err == nil {
			if err = t.overwrite(ctx, s, staged, facts.Blank, work); !unreadable(err) {
				return err
			}
			err = errors.Join(err, t.closeReplica(err))
		}
	}
	if unreadable(err) {
		err = t.moveAside()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := t.mendUndo(ctx, nil, s, work); err != nil {
		return err
	}
	if err := t.update(func(r *record) { r.Floor = staged }); err != nil {
		return err
	}
	placed, err := s.file.Stat()
	if err != nil {
		return err
	}
	if err := errors.Join(s.rename(live.RealPath(t.opts.Path), replaced), t.closeStaging()); err != nil {
		return err
	}
	t.replica, err = adoptReplica(ctx, t.keeper, t.undo, s.table, placed, work)
	return err
}

// overwrite changes the open replica into the staged state, in the transaction
// that it has open, since readers may have it open too.
func (t *Target) overwrite(ctx context.Context, s *staging, staged point, blank bool, work *watchdog.Work) error {
	old := t.replica.table.State()
	err := t.mendUndo(ctx, t.replica.table, s, work)
	if err != nil {
		return err
	}
	switch {
	case blank, old == staged.State:
	case old.Size == staged.State.Size && t.record.Copy.Why == copy.ReasonRepair:
		err = t.beginUndo("the replica was repaired")
	case old.Size == staged.State.Size && (old == t.record.Copy.Known || old == t.record.Floor.State && t.record.Copy.Why == copy.ReasonEmpty):
		err = t.keepWayBack(ctx, "the replica was copied again from the primary", staged.State, work)
	default:
		var reason string
		if reason, err = t.asideReason(); err == nil {
			err = t.copyAside(ctx, reason, work)
		}
	}
	if err != nil {
		return err
	}
	if err := t.update(func(r *record) { r.Floor, r.Copy.Known = staged, old }); err != nil {
		return err
	}
	if old.Size == staged.State.Size {
		err = t.writeDifference(ctx, s, work)
	} else {
		err = t.changePageSize(ctx, s, work)
	}
	if err != nil {
		return err
	}
	if t.replica.table.State() != staged.State {
		return fmt.Errorf("%w: %s changed after it was checked", copy.ErrStalePlan, s.file.Name())
	}
	// Until the commit is durable, the staging file is the only way to repeat it.
	if err := t.replica.sync(); err != nil {
		return err
	}
	return os.Remove(s.file.Name())
}

func (t *Target) writeDifference(ctx context.Context, s *staging, work *watchdog.Work) error {
	r, image, data := t.replica, s.image(), make([]byte, s.table.Size())
	for i := range s.table.Pages() {
		n := i + 1
		if n <= r.before && r.table.Get(n) == s.table.Get(n) || n == image.Size.LockPage() {
			continue
		}
		if err := errors.Join(context.Cause(ctx), image.Read(n, data)); err != nil {
			return err
		}
		r.table.Put(n, data)
		if err := r.put(n, data); err != nil {
			return err
		}
		work.Advance(1)
	}
	r.table.Resize(s.table.Pages())
	if r.table.State() != s.table.State() {
		return fmt.Errorf("%w: %s changed after it was checked", copy.ErrStalePlan, s.file.Name())
	}
	r.schema = true
	return r.commit(ctx, work)
}

// changePageSize overwrites the replica by way of a rollback journal, as a WAL
// holds pages of one size. SQLite allows that only with no other connection.
func (t *Target) changePageSize(ctx context.Context, s *staging, work *watchdog.Work) error {
	r := t.replica
	if err := errors.Join(r.rollback(), s.room(2*s.table.Size().Bytes(s.table.Pages()))); err != nil {
		return err
	}
	err := live.WhileBusy(ctx, work, "readers to close "+t.opts.Path+", as the primary's page size has changed", func() error {
		if err := r.db.Conn.Exec("PRAGMA journal_mode=DELETE"); err != nil {
			return err
		}
		return r.db.Conn.RestoreFrom(s.file.Name(), work)
	})
	t.replica = nil
	if err := errors.Join(err, t.keeper.discard((*live.DB).Close)); err != nil {
		return err
	}
	if t.replica, err = openReplica(ctx, t.keeper, 0, t.undo, work); err != nil {
		return err
	}
	return t.replica.rollback()
}
