package server

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Name is what the agent calls the publication and the schema that it creates.
const Name = "replagent"

const (
	maxSessions    = 12
	idleSession    = 15 * time.Second
	connectTimeout = 10 * time.Second
	closeTimeout   = time.Second
	// readBuffer spares a copy most of its system calls: the driver's own holds 8 KiB.
	readBuffer = 128 << 10
)

// Settings are run-time parameters. They are sent when a session starts, so
// that they beat those of the role and the database, and RESET ALL returns to them.
type Settings map[string]string

func pinned() Settings {
	return Settings{
		"client_encoding":                     "SQL_ASCII", // converts nothing
		"search_path":                         "pg_catalog, pg_temp",
		"DateStyle":                           "ISO, MDY",
		"IntervalStyle":                       "postgres",
		"TimeZone":                            "UTC",
		"extra_float_digits":                  "3",
		"bytea_output":                        "hex",
		"lc_monetary":                         "C",
		"xmloption":                           "content",
		"array_nulls":                         "on",
		"standard_conforming_strings":         "on",
		"quote_all_identifiers":               "off",
		"row_security":                        "off", // fails where a policy would hide rows
		"statement_timeout":                   "0",
		"lock_timeout":                        "0",
		"idle_in_transaction_session_timeout": "0",
		"idle_session_timeout":                "0",
		"default_transaction_isolation":       "read committed",
		"default_transaction_read_only":       "off",
		"synchronous_commit":                  "local",
		"client_min_messages":                 "error",
		"jit":                                 "off",
	}
}

// DB is one database. It is safe for concurrent use.
type DB struct {
	url     string
	config  *pgx.ConnConfig
	pool    *pgxpool.Pool
	version atomic.Int32

	mu      sync.Mutex
	control *pgx.Conn // holds the agent's lock
}

// Open prepares to use the database at url, and does not connect yet.
func Open(url string, extra Settings) (*DB, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, errBadURL
	}
	db := &DB{url: url, config: config.ConnConfig}
	if db.config.ConnectTimeout == 0 {
		db.config.ConnectTimeout = connectTimeout
	}
	// The user's own parameters go, since another spelling of a pinned one could win.
	db.config.RuntimeParams = pinned()
	maps.Copy(db.config.RuntimeParams, extra)
	if extra["application_name"] == "" {
		db.config.RuntimeParams["application_name"] = NewSessionName()
	}

	config.MaxConns, config.MaxConnIdleTime, config.HealthCheckPeriod = maxSessions, idleSession, idleSession
	config.PingTimeout = connectTimeout
	config.BeforeConnect = func(ctx context.Context, session *pgx.ConnConfig) error {
		err := db.Claim(ctx)
		session.RuntimeParams = db.sessionConfig(nil).RuntimeParams
		return err
	}
	config.AfterConnect = enlist
	db.config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(r, readBuffer), w)
	}
	if db.pool, err = pgxpool.NewWithConfig(context.Background(), config); err != nil {
		return nil, fmt.Errorf("prepare the connections: %w", err)
	}
	return db, nil
}

// NewSessionName returns an application_name that no other agent has.
func NewSessionName() string { return fmt.Sprintf("%s pid %d %.8s", Name, os.Getpid(), rand.Text()) }

// errBadURL leaves out the parser's words, which may quote a password.
var errBadURL = errors.New("the PostgreSQL URL, or a PG* variable or file that completes it, is not valid: " +
	"write postgres://user@host:5432/database, with special characters percent-encoded")

// Version returns the server's major version, or 0 before the first connection.
func (db *DB) Version() int { return int(db.version.Load()) }

// Database returns the name of the database.
func (db *DB) Database() string {
	if db.config.Database == "" {
		return db.config.User
	}
	return db.config.Database
}

func (db *DB) sessionConfig(extra Settings) *pgx.ConnConfig {
	config := db.config.Copy()
	if db.Version() >= 17 {
		config.RuntimeParams["transaction_timeout"] = "0"
	}
	maps.Copy(config.RuntimeParams, extra)
	return config
}

// Visit opens a session that takes no lock, so it works while any agent holds the database.
func (db *DB) Visit(ctx context.Context) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, db.sessionConfig(nil))
	if err != nil {
		return nil, err
	}
	var major int32
	if _, err := fmt.Sscanf(conn.PgConn().ParameterStatus("server_version"), "%d", &major); err != nil {
		Close(conn)
		return nil, fmt.Errorf("read the server's version: %w", err)
	}
	db.version.Store(major)
	return conn, nil
}

// Unpinned returns the value and source that a setting would have if the agent left it alone.
func (db *DB) Unpinned(ctx context.Context, name string) (value, source string, err error) {
	config := db.sessionConfig(nil)
	delete(config.RuntimeParams, name)
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return "", "", err
	}
	defer Close(conn)
	err = conn.QueryRow(ctx, `SELECT setting, source FROM pg_settings WHERE name = $1`, name).Scan(&value, &source)
	return value, source, err
}

// Connect opens a session outside the pool, which the caller must [Close].
func (db *DB) Connect(ctx context.Context, extra Settings) (*pgx.Conn, error) {
	if err := db.Claim(ctx); err != nil {
		return nil, err
	}
	conn, err := pgx.ConnectConfig(ctx, db.sessionConfig(extra))
	if err != nil {
		return nil, err
	}
	if err := enlist(ctx, conn); err != nil {
		Close(conn)
		return nil, err
	}
	return conn, nil
}

// ReplicationConfig returns what is needed to open a walsender.
func (db *DB) ReplicationConfig(extra Settings) *pgconn.Config {
	config := db.sessionConfig(extra)
	config.RuntimeParams["replication"] = "database"
	return &config.Config
}

// Acquire lends a session. Release takes the error that its use ended with:
// a session that failed is never used again, whatever state it was left in.
func (db *DB) Acquire(ctx context.Context) (conn *pgx.Conn, release func(error), err error) {
	lent, err := db.pool.Acquire(ctx)
	if err != nil {
		return nil, nil, err
	}
	return lent.Conn(), func(err error) {
		if err != nil {
			Close(lent.Conn())
		}
		lent.Release()
	}, nil
}

// Use calls fn with a session from the pool.
func (db *DB) Use(ctx context.Context, fn func(*pgx.Conn) error) error {
	conn, release, err := db.Acquire(ctx)
	if err != nil {
		return err
	}
	err = fn(conn)
	release(err)
	return err
}

// Close ends every pooled session and gives up the agent's lock.
func (db *DB) Close() {
	db.pool.Close()
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.control != nil {
		Close(db.control)
	}
}

// Close ends a session without waiting long for a server that is gone.
func Close(conn interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed whatever the answer
}
