package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/scenario"
	"github.com/replagent/replagent/internal/pgtest"
)

// Ledger is a database that has its server to itself, as majority commit
// needs. It implements scenario.Ledger.
type Ledger struct{ db *Orders }

// NewLedger starts a server, and makes an empty database on it.
func NewLedger(t harness.T) Ledger {
	t.Helper()
	return Ledger{db: NewOrders(t, pgtest.Start(t, pgtest.Options{}))}
}

// Address returns the database's URL.
func (l Ledger) Address() string { return l.db.URL() }

// Create leaves id without a constraint, so that a key used twice shows in
// the data and not as one more refused write.
func (l Ledger) Create() {
	l.db.t.Helper()
	l.db.Exec(l.db.t, "CREATE TABLE entries (id bigint GENERATED ALWAYS AS IDENTITY, note text PRIMARY KEY)")
}

// Add commits an entry. Even a success with a warning counts as acknowledged.
func (l Ledger) Add(ctx context.Context, note string) (int64, error) {
	results, err := l.db.run(ctx, fmt.Sprintf("INSERT INTO entries (note) VALUES ($note$%s$note$) RETURNING id", note))
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(results[0].Rows[0][0]), 10, 64)
}

// Entries returns all that a reader sees.
func (l Ledger) Entries() (entries scenario.Entries) {
	l.db.t.Helper()
	text := l.db.Query(l.db.t, "SELECT coalesce(json_object_agg(note, id), '{}') FROM entries")
	require.NoError(l.db.t, json.Unmarshal([]byte(text), &entries))
	return entries
}

// Fingerprint covers the application's schema and all of its rows.
func (l Ledger) Fingerprint() string { return l.db.Fingerprint() }

// Stop shuts the server down.
func (l Ledger) Stop() (start func()) {
	l.db.Server.Stop(l.db.t)
	return func() { l.db.Server.Start(l.db.t) }
}

// Reboot crashes the server and starts it again.
func (l Ledger) Reboot() {
	l.db.Server.Crash(l.db.t)
	l.db.Server.Start(l.db.t)
}

// Serve returns the server's address.
func (l Ledger) Serve() string { return l.db.Server.Addr() }

// ServedAt asks the server that answers for its own port.
func (l Ledger) ServedAt(ctx context.Context, address string) bool {
	conn, err := pgconn.Connect(ctx, strings.Replace(l.db.URL(), l.Serve(), address, 1))
	if err != nil {
		return false
	}
	defer conn.Close(ctx)
	results, err := conn.Exec(ctx, "SHOW port").ReadAll()
	return err == nil && string(results[0].Rows[0][0]) == strconv.Itoa(l.db.Server.Port)
}
