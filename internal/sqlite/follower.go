package sqlite

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/replagent/replagent/internal/sqlite/gate"
	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/sys"
	"github.com/replagent/replagent/internal/sqlite/wal"
	"github.com/replagent/replagent/watchdog"
)

// follower is the capture loop for one open database file.
type follower struct {
	db     *live.DB
	gate   *gate.Gate
	log    *wal.Log
	ledger *ledger
	alarm  *alarm
	opts   Options
	work   *watchdog.Work

	view  *view
	group *group
	pace  pace
	// read is how far the WAL is in the group or the journal, and pages and
	// cookie are the database's there.
	read   wal.Head
	pages  page.Number
	cookie uint32
	// unshipped is set while the journal lacks some of what was read, and
	// schema while that includes a change of the schema.
	unshipped, schema bool
	// unbroken is set while the gate has been held since a rehash, or a
	// break in it is proved harmless.
	unbroken bool

	handoff handoff
}

func newFollower(db *live.DB, ledger *ledger, opts Options, work *watchdog.Work) *follower {
	return &follower{
		db: db, gate: gate.New(db.SHM), log: wal.NewLog(db.WAL, db.Size), ledger: ledger,
		alarm: newAlarm(db.File.Name(), db.WAL.Name()), opts: opts, work: work, group: newGroup(db.Size),
	}
}

// run follows the database until ctx ends or something fails.
func (f *follower) run(ctx context.Context, left *handover, requests <-chan request, started func()) error {
	if err := f.rehash(ctx, left); err != nil {
		return err
	}
	started()
	var req request
	for ctx.Err() == nil {
		expecting, err := f.step(ctx, req)
		if req.reply != nil {
			if err == nil {
				req.reply <- f.answer(req.want)
			}
			close(req.reply)
		}
		if err != nil {
			return err
		}
		req = f.alarm.wait(ctx, f.pace.next(time.Now(), expecting), requests)
	}
	// The application's last commits before a clean stop are not left for a rehash.
	return errors.Join(context.Cause(ctx), f.finalStep(ctx))
}

func (f *follower) answer(w want) caughtUp {
	answer := caughtUp{point: f.ledger.head(), view: f.view}
	if w == wantHashes {
		answer.hashes = f.view.table.Clone()
	}
	return answer
}

func (f *follower) finalStep(ctx context.Context) error {
	const limit = time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	if _, err := f.poll(ctx); err != nil {
		return err
	}
	return f.ship()
}

// step reads what is new and ships it when that is due. It reports whether
// something is under way whose end no file event will announce.
func (f *follower) step(ctx context.Context, req request) (expecting bool, err error) {
	// A commit's last write to the WAL comes before the index shows it. If no
	// writer is at work now, the index read next has all that woke this step.
	writing, err := f.gate.Writing()
	if err != nil {
		return false, err
	}
	index, err := f.poll(ctx)
	if err == nil {
		err = f.makeWay(ctx, index)
	}
	if errors.Is(err, wal.ErrBroken) {
		return true, f.mend(ctx, err)
	}
	if err != nil {
		return false, err
	}
	now := time.Now()
	// Just after a checkpoint is the cheapest time, as the WAL is synced already.
	if req.reply != nil || f.gate.Parked() || f.pace.due(now) {
		if err := f.ship(); err != nil {
			return false, err
		}
	}
	f.ledger.offerSave(now)
	if !f.unshipped && !writing {
		err = f.tidy(ctx, index, now)
	}
	return writing || f.unshipped || f.handoff.waiting, err
}

// index returns the WAL's index, having made sure that it is this file's.
func (f *follower) index(ctx context.Context) (wal.Index, error) {
	index, err := f.db.Index(ctx)
	if err != nil {
		return index, err
	}
	return index, f.db.Check(index)
}

// guard takes or improves the guard, and returns the index as it is under it.
func (f *follower) guard(ctx context.Context) (wal.Index, error) {
	if err := takeGuard(ctx, f.db, f.gate); err != nil {
		return wal.Index{}, err
	}
	return f.index(ctx)
}

// poll reads the commits after f.read into the group.
func (f *follower) poll(ctx context.Context) (wal.Index, error) {
	if f.gate.Parked() {
		index, err := f.index(ctx)
		if err != nil || index.Head == f.read && index.Backfilled == index.Frame {
			return index, err
		}
	}
	index, err := f.guard(ctx)
	if err != nil || index.Head == f.read {
		return index, err
	}
	run, err := f.log.Scan(f.read, index.Head, f.work.Advance)
	if err != nil {
		return index, err
	}
	if !run.Explains(f.read, index.Head) {
		return index, fmt.Errorf("%w: it has %d new commits and its index counts %d", wal.ErrBroken, run.Commits, index.Change-f.read.Change)
	}
	return index, f.collect(ctx, run, index.Head)
}

// collect adds the newest frame of each page in run to the group.
func (f *follower) collect(ctx context.Context, run wal.Run, to wal.Head) error {
	f.view.addFrames(run)
	f.pace.saw(time.Now(), run.Commits)
	for i, n := range run.Pages {
		frame := run.First + uint32(i)
		if f.view.frames.Get(n) != frame {
			continue
		}
		if f.group.full() {
			if err := errors.Join(context.Cause(ctx), f.spill()); err != nil {
				return err
			}
		}
		data := f.group.slot(n)
		if err := f.log.ReadPage(frame, data); err != nil {
			// The group is now half one state and half another, so no rehash can go on from it.
			return fmt.Errorf("frame %d is gone although the gate was held: %s", frame, err.Error())
		}
		if err := f.took(n, data, to.Pages); err != nil {
			return err
		}
	}
	f.read = to
	return nil
}

// took notes that a page is in the group, of a database whose files hold so
// many pages.
func (f *follower) took(n page.Number, data []byte, stored page.Number) error {
	f.unshipped = true
	if n != 1 {
		return nil
	}
	header, err := page.ParseHeader(data)
	if err != nil {
		return fmt.Errorf("after a commit, %s is %w", f.db.File.Name(), err)
	}
	f.schema = f.schema || header.Cookie != f.cookie
	f.pages, f.cookie = header.Length(stored), header.Cookie
	return nil
}

// spill moves the group into the journal's open transaction.
func (f *follower) spill() error {
	return f.group.drain(func(n page.Number, data []byte) error {
		f.work.Advance(1)
		return f.emit(n, f.view.table.Hash(n, data), data)
	})
}

func (f *follower) emit(n page.Number, hash uint64, data []byte) error {
	if err := f.ledger.write(n, data); err != nil {
		return err
	}
	f.view.set(n, hash)
	return nil
}

// ship commits what was read to the journal.
func (f *follower) ship() error {
	if !f.unshipped {
		return nil
	}
	if err := f.spill(); err != nil {
		return err
	}
	return f.commit(false)
}

// syncWAL comes before a state is offered to standbys. Otherwise a power loss
// could take from the primary what a standby has.
func (f *follower) syncWAL() error {
	if err := sys.SyncData(f.db.WAL); err != nil {
		return fmt.Errorf("sync the WAL: %w", err)
	}
	return nil
}

func (f *follower) commit(gap bool) error {
	if err := f.syncWAL(); err != nil {
		return err
	}
	f.view.resize(f.pages)
	if err := f.ledger.commit(f.mark(f.view.table, gap)); err != nil {
		return err
	}
	f.unshipped, f.schema = false, false
	f.pace.shipped(time.Now())
	return nil
}

func (f *follower) mark(table *page.Table, gap bool) page.Mark {
	return page.Mark{State: table.State(), Gap: gap, Schema: f.schema, Salts: f.read.Salts, Frame: f.read.Frame}
}

// close gives the database back, with the hashes if the loop was told to end.
func (f *follower) close(ctx context.Context, cause error, k *keeper) error {
	cause = errors.Join(cause, f.db.Disturbance())
	stale := f.logIsStale(context.WithoutCancel(ctx), cause)
	err := f.gate.Release()
	if stale {
		if !disturbed(cause) {
			err = errors.Join(err, fmt.Errorf("%s %w", f.db.File.Name(), live.ErrOverwritten))
		}
		return errors.Join(err, k.discard(func(db *live.DB) error { return db.DropLog(f.opts.Logger) }))
	}
	var left *handover
	if ctx.Err() != nil && f.unbroken && !f.unshipped && !f.ledger.open {
		// A copy may still be reading the table, under a lock that the next side knows nothing of.
		left = &handover{at: f.ledger.head(), table: f.ledger.table.Clone(), head: f.read}
	}
	return errors.Join(err, k.giveBack(cause, left))
}
