package sqlitedb

import (
	"bytes"
	"database/sql"
	"io"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // The application's driver.

	"github.com/replagent/replagent/integration/harness"
)

// shellLimit leaves the sqlite3 program time to fill several gigabytes.
const shellLimit = 10 * harness.Patience

// DB is a SQLite file, which need not exist yet.
type DB struct {
	Path string

	t      harness.T
	shared *sql.DB
}

// New names a file in a directory of its own.
func New(t harness.T) *DB {
	t.Helper()
	return At(t, filepath.Join(harness.Dir(t), "app.db"))
}

// At returns the file at path.
func At(t harness.T, path string) *DB {
	db := &DB{Path: path, t: t}
	// It connects at its first use, but is made here so that it is closed after every load has stopped.
	db.shared = db.Open("busy_timeout(60000)", "synchronous(normal)")
	return db
}

// Address returns the path.
func (db *DB) Address() string { return db.Path }

// Open returns one connection in this process, closed when the test ends, with
// pragmas such as "busy_timeout(0)". It never creates the file.
func (db *DB) Open(pragmas ...string) *sql.DB {
	db.t.Helper()
	source := url.URL{Scheme: "file", Path: db.Path, RawQuery: url.Values{"mode": {"rw"}, "_pragma": pragmas}.Encode()}
	conn, err := sql.Open("sqlite", source.String())
	require.NoError(db.t, err)
	conn.SetMaxOpenConns(1)
	db.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Command prepares the sqlite3 program to read a script, and to stop at its first error.
func (db *DB) Command() *exec.Cmd {
	return exec.Command("sqlite3", "-bail", "-batch", "-init", "/dev/null", "-cmd", ".timeout 60000", db.Path)
}

// Shell feeds a script to the sqlite3 program, which creates the file if need
// be, and returns what it prints.
func (db *DB) Shell(script string) string {
	db.t.Helper()
	var stdout strings.Builder
	db.pipe(script, &stdout)
	return strings.TrimSpace(stdout.String())
}

func (db *DB) pipe(script string, stdout io.Writer) {
	db.t.Helper()
	var stderr bytes.Buffer
	cmd := db.Command()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(script), stdout, &stderr
	require.Zero(db.t, harness.Spawn(db.t, cmd).WaitFor(shellLimit).Code, "sqlite3 %s: %s", db.Path, &stderr)
}

// Block holds the write lock until release is called.
func (db *DB) Block() (release func()) {
	db.t.Helper()
	conn := db.Open("busy_timeout(60000)")
	_, err := conn.ExecContext(db.t.Context(), "BEGIN IMMEDIATE")
	require.NoError(db.t, err)
	return func() { require.NoError(db.t, conn.Close()) }
}
