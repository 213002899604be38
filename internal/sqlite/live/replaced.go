package live

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/sys"
	"github.com/replagent/replagent/internal/sqlite/wal"
	"github.com/replagent/replagent/watchdog"
)

// What can happen to a database behind SQLite's back.
var (
	// ErrReplaced means that a name no longer leads to the file that is open.
	ErrReplaced = errors.New("was replaced or deleted")
	// ErrOverwritten means that something other than a checkpoint has touched the file.
	ErrOverwritten = errors.New("was written to from outside SQLite")
)

// observation is the database file as it was just after index was read.
type observation struct {
	index  wal.Index
	info   fs.FileInfo
	header [page.HeaderSize]byte
}

// Check looks for changes that went around SQLite. If it finds none, all that
// index shows was written for the file that is open. The caller reads index
// just before, and checks at least once for each time that the log starts again.
func (db *DB) Check(index wal.Index) error {
	info, err := sameFile(db.path, db.fileInfo)
	if err != nil {
		return err
	}
	if _, err := sameFile(db.WAL.Name(), db.walInfo); err != nil {
		return err
	}
	if _, err := sameFile(db.SHM.Name(), db.shmInfo); err != nil {
		return err
	}
	if before := db.last.info; before != nil && (info.Size() != before.Size() || !info.ModTime().Equal(before.ModTime())) {
		// A checkpoint announces itself before it writes, so only an index
		// read after the stat can rule one out.
		after, err := wal.ReadIndex(db.SHM)
		if err != nil {
			return nil //nolint:nilerr // a commit is under way, and the next check compares again
		}
		if !mayHaveCheckpointed(db.last.index, after) {
			return fmt.Errorf("%s %w", db.path, ErrOverwritten)
		}
	}
	db.last = observation{index: index, info: info, header: db.fileHeader()}
	return nil
}

// Rewritten reports, after [ErrOverwritten], whether the file's own header has
// changed, which shows that it was not merely touched.
func (db *DB) Rewritten() bool { return db.last.info != nil && db.fileHeader() != db.last.header }

// LogIsForLongerFile reports whether the file is a whole database on its own,
// while the log at head counts on pages that neither of them has. No crash
// leaves that, so it shows a copy over the file even if nobody saw it happen.
func (db *DB) LogIsForLongerFile(head wal.Head, work *watchdog.Work) bool {
	facts, err := db.Inspect()
	if err != nil || facts.Info.Size() != facts.Header.Size.Bytes(facts.Header.Pages) {
		return false
	}
	image, err := db.RawImage(head, head.Pages, work)
	if err != nil {
		return false
	}
	for n := db.Size.Count(facts.Info.Size()) + 1; n <= image.Pages; n++ {
		if image.Frames.Get(n) == 0 && n != db.Size.LockPage() {
			return true
		}
	}
	return false
}

// fileHeader returns the start of the file itself, and zeros for what can't be read.
func (db *DB) fileHeader() (header [page.HeaderSize]byte) {
	_, _ = db.File.ReadAt(header[:], 0)
	return header
}

// Disturbance is a last Check before closing. It returns what Check would, if
// that is a change that went around SQLite.
func (db *DB) Disturbance() error {
	index, err := wal.ReadIndex(db.SHM)
	if err != nil {
		index = db.last.index
	}
	if err := db.Check(index); errors.Is(err, ErrReplaced) || errors.Is(err, ErrOverwritten) {
		return err
	}
	return nil
}

// Forget makes the next Check take the database file as it finds it.
func (db *DB) Forget() { db.last.info = nil }

func mayHaveCheckpointed(before, after wal.Index) bool {
	if before.Salts == after.Salts {
		return before.Backfilled != before.Attempted || after.Attempted != before.Attempted
	}
	return before.Backfilled != before.Frame || after.Attempted != 0
}

func sameFile(path string, open fs.FileInfo) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(info, open) {
		return nil, fmt.Errorf("%s %w", path, ErrReplaced)
	}
	return info, err
}

// Retire closes a database after [ErrReplaced]. SQLite finds a WAL by name
// alone, so frames of the old file would corrupt the new one: they are
// checkpointed into the old file and taken out of the way. Frames that were
// written for the new file stay. The caller holds no lock on the -shm file.
func (db *DB) Retire(logger *slog.Logger) error {
	index, err := wal.ReadIndex(db.SHM)
	if err != nil {
		index = db.last.index
	}
	if _, err := sameFile(db.File.Name(), db.fileInfo); err == nil {
		// Only the files beside it are gone, and these descriptors are the
		// last way to the commits in them.
		if _, err := sameFile(db.WAL.Name(), db.walInfo); err != nil && db.logPredatesChange(index) {
			return errors.Join(db.Checkpoint(), db.Abandon())
		}
		return db.Abandon()
	}
	if !db.logPredatesChange(index) {
		return db.Abandon()
	}
	if err := db.Checkpoint(); err != nil {
		logger.Warn("could not checkpoint the replaced database", "error", err)
	}
	return db.DropLog(logger)
}

// logPredatesChange reports whether the log that index describes was begun
// before the database file was replaced.
func (db *DB) logPredatesChange(index wal.Index) bool {
	if index.Pages == 0 || index.Frame > 0 && !wal.NewLog(db.WAL, db.Size).Holds(index.Head) {
		return false
	}
	if seen := db.last.index; seen.Salts == index.Salts && seen.Pages != 0 {
		return true
	}
	file, fileErr := db.File.Stat()
	log, logErr := db.WAL.Stat()
	return fileErr == nil && logErr == nil && log.ModTime().Before(sys.InodeOf(file).Changed)
}

// DropLog closes the database and takes its -wal and -shm files away from its
// name. A WAL with commits that no checkpoint took is kept under another.
func (db *DB) DropLog(logger *slog.Logger) error {
	var errs []error
	if _, err := sameFile(db.WAL.Name(), db.walInfo); err == nil {
		if index, err := wal.ReadIndex(db.SHM); err == nil && index.Backfilled == index.Frame {
			errs = append(errs, os.Remove(db.WAL.Name()))
		} else {
			aside := AsideName(db.WAL.Name(), time.Now())
			logger.Warn("set aside the WAL of a database that was replaced", "path", aside)
			errs = append(errs, os.Rename(db.WAL.Name(), aside))
		}
	}
	if _, err := sameFile(db.SHM.Name(), db.shmInfo); err == nil {
		errs = append(errs, os.Remove(db.SHM.Name()))
	}
	return errors.Join(append(errs, db.Abandon())...)
}

// AsideInfix comes between the name of a file and the time when it was set aside.
const AsideInfix = ".aside-"

// AsideName returns the name under which a file is kept when it is replaced.
func AsideName(path string, now time.Time) string {
	return path + AsideInfix + now.UTC().Format("20060102T150405.000000Z")
}
