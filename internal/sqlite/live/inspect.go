package live

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/replagent/replagent/internal/sqlite/page"
)

// The suffixes of the files that SQLite keeps beside a database.
const (
	WALSuffix     = "-wal"
	SHMSuffix     = "-shm"
	JournalSuffix = "-journal"
)

// Facts is what a database file tells without being opened by SQLite.
type Facts struct {
	Info fs.FileInfo
	// Header is zero for a file of no length.
	Header page.Header
	// Blank is set when there is certainly nothing in the database.
	Blank bool
}

// Inspect looks at a database that this process does not have open, and
// changes nothing. Its error wraps fs.ErrNotExist or page.ErrNotDatabase where
// they apply.
func Inspect(path string) (Facts, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Facts{}, err
	}
	if !info.Mode().IsRegular() {
		return Facts{}, fmt.Errorf("%s is not a regular file: give the path of the database file itself", path)
	}
	if info.Size() == 0 {
		return Facts{Info: info, Blank: true}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return Facts{}, err
	}
	defer file.Close()
	return inspect(path, file, info)
}

// Inspect is the function of that name, for a database that is open.
func (db *DB) Inspect() (Facts, error) {
	info, err := db.File.Stat()
	if err != nil {
		return Facts{}, err
	}
	return inspect(db.path, db.File, info)
}

func inspect(path string, file *os.File, info fs.FileInfo) (Facts, error) {
	start := make([]byte, 512)
	n, err := file.ReadAt(start, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return Facts{}, err
	}
	header, err := page.ParseHeader(start[:n])
	if err != nil {
		return Facts{}, fmt.Errorf("%s is %w", path, err)
	}
	log, err := os.Stat(RealPath(path) + WALSuffix)
	noFrames := errors.Is(err, fs.ErrNotExist) || err == nil && log.Size() == 0
	return Facts{Info: info, Header: header, Blank: noFrames && page.Blank(start[:n])}, nil
}
