package sqlitedb

import (
	"context"
	"database/sql"
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/scenario"
)

// Ledger is a file with an application that keeps one connection to it. It
// implements scenario.Ledger.
type Ledger struct {
	*DB
	conn *sql.DB
}

// NewLedger names a file in a directory of its own.
func NewLedger(t harness.T) *Ledger {
	t.Helper()
	db := New(t)
	return &Ledger{DB: db, conn: db.Open("busy_timeout(100)", "synchronous(normal)")}
}

// Create creates the file, in WAL mode.
func (l *Ledger) Create() {
	l.t.Helper()
	l.Shell("PRAGMA journal_mode = WAL; CREATE TABLE entries (id INTEGER PRIMARY KEY AUTOINCREMENT, note TEXT NOT NULL UNIQUE);")
}

// Add commits an entry. It fails behind a fence.
func (l *Ledger) Add(ctx context.Context, note string) (int64, error) {
	result, err := l.conn.ExecContext(ctx, "INSERT INTO entries (note) VALUES (?)", note)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

// Entries returns the entries of a file that a Ledger has written.
func (db *DB) Entries() (entries scenario.Entries) {
	db.t.Helper()
	require.FileExists(db.t, db.Path)
	require.NoError(db.t, json.Unmarshal([]byte(db.Shell("SELECT json_group_object(note, id) FROM entries;")), &entries))
	return entries
}

// Stop moves the file's directory away, as if its disk had been unmounted.
func (l *Ledger) Stop() (start func()) {
	l.t.Helper()
	dir, away := filepath.Dir(l.Path), filepath.Join(harness.Dir(l.t), "away")
	require.NoError(l.t, os.Rename(dir, away))
	return func() { require.NoError(l.t, os.Rename(away, dir)) }
}

// Reboot ends the application's connection.
func (l *Ledger) Reboot() {
	l.conn.SetMaxIdleConns(0)
	l.conn.SetMaxIdleConns(1)
}

// Serve stands in for the application's server, and tells each client the file's path.
func (l *Ledger) Serve() string {
	l.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(l.t, err)
	harness.Background(l.t, func(ctx context.Context) error {
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			_, _ = io.WriteString(client, l.Path)
			_ = client.Close()
		}
		return nil
	})
	return listener.Addr().String()
}

// ServedAt reports whether Serve's server answers at an address.
func (l *Ledger) ServedAt(ctx context.Context, address string) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return false
	}
	defer conn.Close()
	answer, _ := io.ReadAll(conn) // a broken answer is not the path
	return string(answer) == l.Path
}
