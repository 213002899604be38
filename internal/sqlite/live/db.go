package live

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/sys"
	"github.com/replagent/replagent/internal/sqlite/wal"
	"github.com/replagent/replagent/watchdog"
)

const (
	// openByte of the -shm file is locked by every process that has the database open.
	openByte = 128
	// A connection locks these bytes of the database file while it is open.
	sharedStart, sharedLength = 1<<30 + 2, 510

	// A torn index header is read again this often before SQLite is asked to mend it.
	tornRetries = 100
	tornPause   = 20 * time.Microsecond
)

// Options says how to open a database.
type Options struct {
	Path string
	// Size is the page size for a file of no length, or 0 for SQLite's default.
	Size   page.Size
	Logger *slog.Logger
}

// DB is an open database in WAL mode. Its files may be read concurrently, and
// its methods may not.
type DB struct {
	Conn           *Conn
	File, WAL, SHM *os.File
	Size           page.Size

	// path is the name that the user gave, which may be a symbolic link.
	path                       string
	fileInfo, walInfo, shmInfo fs.FileInfo
	last                       observation
	shared                     uintptr
}

// Open opens an existing database, and switches it to WAL mode if need be.
func Open(ctx context.Context, opts Options, work *watchdog.Work) (*DB, error) {
	facts, err := Inspect(opts.Path)
	if err != nil {
		return nil, err
	}
	if err := CheckAccess(opts.Path, facts.Info); err != nil {
		return nil, err
	}
	db := &DB{path: opts.Path}
	if db.shared, err = newShared(); err != nil {
		return nil, err
	}
	if err := db.open(ctx, opts, facts, work); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", opts.Path, err), db.Abandon())
	}
	if !facts.Header.WAL {
		opts.Logger.Info("switched the database to WAL mode", "db", opts.Path)
	}
	return db, nil
}

func (db *DB) open(ctx context.Context, opts Options, facts Facts, work *watchdog.Work) error {
	path, err := filepath.Abs(RealPath(opts.Path))
	if err != nil {
		return err
	}
	// The descriptor comes before the connection, so that if the file is
	// replaced in between, the descriptor is the stale one and Check notices.
	if db.File, db.fileInfo, err = openFile(path); err != nil {
		return err
	}
	if db.Conn, err = connect(path, db.shared); err != nil {
		return err
	}
	err = WhileBusy(ctx, work, "another process's lock on "+opts.Path, func() error { return db.enterWAL(path, opts.Size, facts) })
	if err != nil {
		return err
	}
	if db.WAL, db.walInfo, err = openFile(path + WALSuffix); err != nil {
		return err
	}
	if db.SHM, db.shmInfo, err = openFile(path + SHMSuffix); err != nil {
		return err
	}
	// The application's last close may have deleted the files that were
	// prepared, and SQLite made others.
	for file, info := range map[*os.File]fs.FileInfo{db.WAL: db.walInfo, db.SHM: db.shmInfo} {
		if sys.InodeOf(info).UID == os.Geteuid() {
			if err := Conform(file, db.fileInfo); err != nil {
				return err
			}
		}
	}
	db.Size, err = Value[page.Size](db.Conn, "PRAGMA page_size")
	return err
}

// enterWAL leaves the connection with the WAL open, which keeps the
// application's last close from deleting it.
func (db *DB) enterWAL(path string, size page.Size, facts Facts) error {
	if facts.Info.Size() == 0 && size != 0 {
		if err := db.Conn.Exec(fmt.Sprintf("PRAGMA page_size=%d", size)); err != nil {
			return err
		}
	}
	if err := errors.Join(createBeside(path+WALSuffix, db.fileInfo), createBeside(path+SHMSuffix, db.fileInfo)); err != nil {
		return err
	}
	mode, err := Value[string](db.Conn, "PRAGMA journal_mode=WAL")
	if err != nil {
		return err
	}
	if mode != "wal" {
		return fmt.Errorf("SQLite keeps it in journal mode %s: it must be on a local file system that allows WAL mode", mode)
	}
	return db.touch()
}

// touch reads through SQLite, which opens the WAL and recovers its index.
func (db *DB) touch() error {
	_, err := Value[int64](db.Conn, "PRAGMA schema_version")
	return err
}

func openFile(path string) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(path, os.O_RDWR|sys.NoFollow, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	return file, info, err
}

// Reconnect replaces the connection by a new one, which has nothing cached.
// It calls both while the two are open.
func (db *DB) Reconnect(both func(old, fresh *Conn) error) error {
	fresh, err := connect(db.File.Name(), db.shared)
	if err != nil {
		return err
	}
	old := db.Conn
	db.Conn = fresh
	// The new connection joins the WAL before the old one can delete it.
	if err = db.touch(); err == nil {
		err = both(old, fresh)
	}
	return errors.Join(err, old.close())
}

// Index returns a whole header of the WAL index.
func (db *DB) Index(ctx context.Context) (wal.Index, error) {
	for attempt := 1; ; attempt++ {
		index, err := wal.ReadIndex(db.SHM)
		if !errors.Is(err, wal.ErrTorn) {
			return index, err
		}
		if ctx.Err() != nil {
			return wal.Index{}, context.Cause(ctx)
		}
		sys.Nap(tornPause)
		if attempt%tornRetries == 0 {
			if err := db.touch(); err != nil && !isBusy(err) {
				return wal.Index{}, fmt.Errorf("recover the WAL index: %w", err)
			}
		}
	}
}

// Alone reports whether no other process has the database open.
func (db *DB) Alone() (bool, error) {
	others, err := sys.LockedElsewhere(db.SHM, sys.Range{Start: openByte, Length: 1})
	return !others && err == nil, err
}

// Checkpoint copies into the database file what no reader needs in the WAL.
// It waits for nobody, and no transaction waits for it.
func (db *DB) Checkpoint() error {
	if err := db.Conn.Exec("PRAGMA wal_checkpoint(PASSIVE)"); err != nil && !isBusy(err) {
		return fmt.Errorf("checkpoint %s: %w", db.path, err)
	}
	return nil
}

// Close closes the database. If no other process has it open, SQLite
// checkpoints it and deletes the -wal and -shm files.
func (db *DB) Close() error {
	var errs []error
	if db.Conn != nil {
		errs = append(errs, db.Conn.close())
	}
	freeShared(db.shared)
	for _, file := range []*os.File{db.File, db.WAL, db.SHM} {
		if file != nil {
			errs = append(errs, file.Close())
		}
	}
	return errors.Join(errs...)
}

// Abandon is Close without the checkpoint, for when the WAL may not belong to
// what is in the database file.
func (db *DB) Abandon() error {
	var err error
	if db.File != nil {
		// SQLite takes this lock for another user of the database.
		_, err = sys.TryLock(db.File, sys.Shared, sys.Range{Start: sharedStart, Length: sharedLength})
	}
	return errors.Join(err, db.Close())
}
