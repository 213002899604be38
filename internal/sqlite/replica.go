package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/sys"
	"github.com/replagent/replagent/internal/sqlite/undo"
	"github.com/replagent/replagent/watchdog"
)

const (
	// walLimit is what a replica's WAL shrinks to after a large transaction.
	walLimit = 16 << 20
	// roomBytes of pages are written between checks for free disk.
	roomBytes = 4 << 20
)

// errChanged means that the replica is no longer what the agent made it.
var errChanged = errors.New("was changed by another process")

// replica is a standby's open database. Readers may have it open too, so it is
// written only through SQLite. After an error it must be closed.
type replica struct {
	db    *live.DB
	undo  *undo.Chain
	table *page.Table
	pins  pins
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

// openReplica opens and hashes a database, and leaves a transaction open.
func openReplica(ctx context.Context, opts live.Options, chain *undo.Chain, work *watchdog.Work) (*replica, error) {
	return connectReplica(ctx, opts, chain, work, func(r *replica) error { return r.begin(ctx, work) })
}

// adoptReplica opens a file that was just put in place, and whose hashes are
// known, unless someone has written to it already.
func adoptReplica(ctx context.Context, opts live.Options, chain *undo.Chain, table *page.Table, placed fs.FileInfo,
	work *watchdog.Work,
) (*replica, error) {
	return connectReplica(ctx, opts, chain, work, func(r *replica) (err error) {
		r.table = table
		r.version, err = dataVersion(r.db.Conn)
		index, indexErr := r.db.Index(ctx)
		info, statErr := r.db.File.Stat()
		if err := errors.Join(err, indexErr, statErr); err != nil {
			return err
		}
		if index.Change != 0 || index.Frame != 0 || !info.ModTime().Equal(placed.ModTime()) {
			r.version-- // so that the next check rehashes
		}
		return nil
	})
}

func connectReplica(ctx context.Context, opts live.Options, chain *undo.Chain, work *watchdog.Work,
	prepare func(*replica) error,
) (*replica, error) {
	db, err := live.Open(ctx, opts, work)
	if err != nil {
		return nil, err
	}
	r := &replica{db: db, undo: chain}
	if err = configure(db.Conn); err == nil {
		err = prepare(r)
	}
	if err != nil {
		return nil, errors.Join(err, r.close(err, opts.Logger))
	}
	return r, nil
}

func configure(conn *live.Conn) error {
	// A commit needs no sync of its own: the journal is kept from a floor that has one.
	return errors.Join(conn.Exec("PRAGMA synchronous=NORMAL"), conn.Exec("PRAGMA temp_store=MEMORY"),
		conn.Exec(fmt.Sprintf("PRAGMA journal_size_limit=%d", walLimit)))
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

// lockedImage returns the database as it stays while the write lock is held.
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

// close closes the database in the way that suits the error before it, if any.
func (r *replica) close(cause error, logger *slog.Logger) error {
	if r.writing {
		_ = r.rollback() // SQLite may have done so already, and closing does anyway
	}
	err := r.pins.close()
	switch cause = errors.Join(cause, r.db.Disturbance()); {
	case errors.Is(cause, live.ErrReplaced):
		return errors.Join(err, r.db.Retire(logger))
	case errors.Is(cause, live.ErrOverwritten), errors.Is(cause, page.ErrNotDatabase):
		return errors.Join(err, r.db.Abandon())
	}
	return errors.Join(err, r.db.Close())
}
