package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/sys"
	"github.com/replagent/replagent/internal/sqlite/undo"
	"github.com/replagent/replagent/internal/sqlite/wal"
	"github.com/replagent/replagent/watchdog"
)

const (
	// walLimit is what a replica's WAL shrinks to after a large transaction.
	walLimit = 16 << 20
	// The WAL is checkpointed from dueFrames on. Under a backlog that waits for
	// its end or for the overdue limits, so that a page reaches the file once
	// for many transactions. Beyond overdueFrames, looking pages up costs more.
	dueFrames     = 1000
	overdueFrames = 1 << 17
	overdueBytes  = 256 << 20
	// roomBytes of pages are written between checks for free disk.
	roomBytes = 4 << 20
)

// errChanged means that the replica is no longer what the agent made it.
var errChanged = errors.New("was changed by another process")

// replica is a standby's open database. Readers may have it open too, so it is
// written only through SQLite. After an error it must be closed.
type replica struct {
	keeper *keeper
	db     *live.DB
	undo   *undo.Chain
	table  *page.Table
	pins   pins
	// version is SQLite's data_version when table was last known to be right.
	version int64

	// The open transaction: the length before it, its page 1, which is written
	// last, and whether readers must parse the schema again.
	writing bool
	before  page.Number
	first   []byte
	schema  bool
	// unchecked counts the bytes written since the disk was seen to have room.
	unchecked int64
}

// openReplica opens and hashes a database, with pages of the given size if it
// is empty, and leaves a transaction open.
func openReplica(ctx context.Context, k *keeper, size page.Size, chain *undo.Chain, work *watchdog.Work) (*replica, error) {
	return connectReplica(ctx, k, size, chain, work, func(r *replica, left *handover) error {
		if left != nil {
			if err := r.trust(ctx, left.table, func(head wal.Head) bool { return head == left.head }); err != nil {
				return err
			}
		}
		return r.begin(ctx, work)
	})
}

// adoptReplica opens a file that was just put in place, and whose hashes are known.
func adoptReplica(ctx context.Context, k *keeper, chain *undo.Chain, table *page.Table, placed fs.FileInfo,
	work *watchdog.Work,
) (*replica, error) {
	return connectReplica(ctx, k, 0, chain, work, func(r *replica, _ *handover) error {
		info, err := r.db.File.Stat()
		if err != nil {
			return err
		}
		err = r.trust(ctx, table, func(head wal.Head) bool {
			return head.Change == 0 && head.Frame == 0 && info.ModTime().Equal(placed.ModTime())
		})
		if r.table == nil {
			r.table, r.version = table, r.version-1 // so that the next check rehashes
		}
		return err
	})
}

// trust takes hashes that are right if the WAL shows no commit since they were made.
func (r *replica) trust(ctx context.Context, table *page.Table, unwritten func(wal.Head) bool) (err error) {
	if r.version, err = dataVersion(r.db.Conn); err != nil {
		return err
	}
	index, err := r.db.Index(ctx)
	if err == nil && unwritten(index.Head) {
		r.table = table
	}
	return err
}

// handover returns the hashes at a point, or nil if they may not be the file's.
func (r *replica) handover(at point) *handover {
	index, indexErr := wal.ReadIndex(r.db.SHM)
	version, versionErr := dataVersion(r.db.Conn)
	if indexErr != nil || versionErr != nil || r.writing || version != r.version || r.table.State() != at.State {
		return nil
	}
	return &handover{at: at, table: r.table, head: index.Head}
}

func connectReplica(ctx context.Context, k *keeper, size page.Size, chain *undo.Chain, work *watchdog.Work,
	prepare func(*replica, *handover) error,
) (*replica, error) {
	db, left, err := k.borrow(ctx, size, work)
	if err != nil {
		return nil, err
	}
	r := &replica{keeper: k, db: db, undo: chain}
	if err = configure(db.Conn); err == nil {
		err = prepare(r, left)
	}
	if err != nil {
		return nil, errors.Join(err, r.close(err, nil))
	}
	return r, nil
}

func configure(conn *live.Conn) error {
	// A commit needs no sync of its own: the journal is kept from a floor that has one.
	return errors.Join(conn.Exec("PRAGMA synchronous=NORMAL"), conn.Exec("PRAGMA temp_store=MEMORY"),
		conn.Exec("PRAGMA wal_autocheckpoint=0"), conn.Exec(fmt.Sprintf("PRAGMA journal_size_limit=%d", walLimit)))
}

func dataVersion(conn *live.Conn) (int64, error) {
	return live.Value[int64](conn, "PRAGMA data_version")
}

// lockWrites begins a transaction, waiting for any other writer.
func lockWrites(ctx context.Context, db *live.DB, work *watchdog.Work) error {
	return live.WhileBusy(ctx, work, "another process's write lock on "+db.File.Name(), func() error {
		return db.Conn.Exec("BEGIN IMMEDIATE")
	})
}

// lockedImage returns the database as it stays while the write lock is held, or
// the gate is frozen.
func lockedImage(ctx context.Context, db *live.DB, work *watchdog.Work) (*live.Image, error) {
	index, err := db.Index(ctx)
	if err != nil {
		return nil, err
	}
	return db.Image(index.Head, work)
}

// begin opens a transaction on a database that is what table says it is.
func (r *replica) begin(ctx context.Context, work *watchdog.Work) error {
	if err := r.checkFile(ctx); err != nil {
		return err
	}
	if err := lockWrites(ctx, r.db, work); err != nil {
		return err
	}
	r.writing = true
	version, err := dataVersion(r.db.Conn)
	if err != nil {
		return err
	}
	// Another process's checkpoint also moves the version, so only hashes decide.
	if r.table == nil || version != r.version {
		image, err := lockedImage(ctx, r.db, work)
		if err != nil {
			return err
		}
		table, err := image.Hash(ctx, work)
		if err != nil {
			return err
		}
		if r.table != nil && table.State() != r.table.State() {
			return fmt.Errorf("%s %w", r.db.File.Name(), errChanged)
		}
		r.table, r.version = table, version
	}
	r.before, r.first, r.schema = r.table.Pages(), nil, false
	return nil
}

func (r *replica) checkFile(ctx context.Context) error {
	index, err := r.db.Index(ctx)
	if err != nil {
		return err
	}
	return r.db.Check(index)
}

// verify notices a database that was changed behind the agent's back.
func (r *replica) verify(ctx context.Context, work *watchdog.Work) error {
	if err := r.checkFile(ctx); err != nil {
		return err
	}
	if version, err := dataVersion(r.db.Conn); err != nil || version == r.version {
		return err
	}
	if err := r.begin(ctx, work); err != nil {
		return err
	}
	return r.rollback()
}

// rollback ends a transaction that has written nothing.
func (r *replica) rollback() error {
	r.writing = false
	return r.db.Conn.Exec("ROLLBACK")
}

// sync makes every commit durable. Those that a checkpoint took already are.
func (r *replica) sync() error { return errors.Join(r.undo.Sync(), sys.SyncData(r.db.WAL)) }

// checkpoint follows a commit, and keeps the WAL short as far as readers allow.
func (r *replica) checkpoint(ctx context.Context, backlog bool) error {
	index, err := r.db.Index(ctx)
	if err != nil || index.Frame < dueFrames {
		return err
	}
	if backlog && index.Frame < overdueFrames && r.db.Size.Bytes(page.Number(index.Frame)) < overdueBytes &&
		disk.Room(filepath.Dir(r.db.File.Name()), 2*overdueBytes) == nil {
		return nil
	}
	if err := r.db.Checkpoint(); err != nil {
		return err
	}
	return r.checkFile(ctx)
}

// tidy empties the WAL if it is large or nobody is reading, so that it stays
// bounded and the file is whole on its own. It waits for no reader.
func (r *replica) tidy(ctx context.Context) error {
	info, err := r.db.WAL.Stat()
	if err != nil || info.Size() == 0 {
		return err
	}
	if alone, err := r.db.Alone(); err != nil || !alone && info.Size() <= walLimit {
		return err
	}
	if err := r.db.Conn.Exec("PRAGMA wal_checkpoint(TRUNCATE)"); err != nil {
		return err
	}
	r.db.Forget()
	return r.checkFile(ctx)
}

// close gives the database back, after the given error or none.
func (r *replica) close(cause error, left *handover) error {
	if r.writing {
		_ = r.rollback() // SQLite may have done so already
	}
	return errors.Join(r.pins.close(), r.keeper.giveBack(cause, left))
}
