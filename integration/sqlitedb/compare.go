package sqlitedb

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
)

// maxDumped is the size beyond which a dump takes too long.
const maxDumped = 32 << 20

// Dump returns the output of .dump, after an integrity check, since a dump reads no index.
func (db *DB) Dump() string {
	db.t.Helper()
	var text strings.Builder
	db.dumpTo(&text)
	return text.String()
}

func (db *DB) dumpTo(w io.Writer) {
	db.t.Helper()
	require.FileExists(db.t, db.Path)
	require.Equal(db.t, "ok", db.Shell("PRAGMA integrity_check;"))
	db.pipe(".dump", w)
}

// Fingerprint is a hash of the dump, or for a large database of all its pages.
func (db *DB) Fingerprint() string {
	db.t.Helper()
	if db.Size() > maxDumped {
		return db.hashPages()
	}
	hash := sha256.New()
	db.dumpTo(hash)
	return fmt.Sprintf("dump %x", hash.Sum(nil))
}

// Size returns the size of the database in bytes, counting what is still in the WAL.
func (db *DB) Size() (bytes int64) {
	db.t.Helper()
	require.FileExists(db.t, db.Path)
	_, err := fmt.Sscan(db.Shell("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size;"), &bytes)
	require.NoError(db.t, err)
	return bytes
}

// RequireEqual requires that a replica holds the same as its primary.
func RequireEqual(t harness.T, primary, replica *DB) {
	t.Helper()
	require.Equal(t, primary.Fingerprint(), replica.Fingerprint(), "%s differs from %s", replica.Path, primary.Path)
}

// hashPages has sqlite3 take a backup, which folds the WAL in and sets the
// counters of the header afresh, so that equal databases give equal files.
func (db *DB) hashPages() string {
	backup := filepath.Join(harness.Dir(db.t), "backup.db")
	db.Shell(fmt.Sprintf(".backup --async '%s'", backup))
	file, err := os.Open(backup)
	require.NoError(db.t, err)
	defer func() { _, _ = file.Close(), os.Remove(backup) }()
	// The bytes up to here give the file's page size, which its length and
	// pages imply, and its journal mode, which is no part of the data.
	const afterJournalMode = 20
	_, err = file.Seek(afterJournalMode, io.SeekStart)
	require.NoError(db.t, err)
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	require.NoError(db.t, err)
	return fmt.Sprintf("pages %x", hash.Sum(nil))
}
