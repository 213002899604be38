package sqlite_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/internal/sqlite"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	enginetest.Conformance(t, func(t *testing.T) enginetest.Database { return newDatabase(t) })
}

func TestFailoverConformance(t *testing.T) {
	t.Parallel()
	enginetest.FailoverConformance(t, false, func(t *testing.T) enginetest.Database {
		d := newDatabase(t)
		d.patience = 500 * time.Millisecond
		return d
	})
}

func TestVerifyConformance(t *testing.T) {
	t.Parallel()
	enginetest.VerifyConformance(t, func(t *testing.T) enginetest.Damager { return newDatabase(t) })
}

// database is a file, and the engine's folder for it.
type database struct {
	t         *testing.T
	path, dir string
	// engine is the one that was opened last.
	engine *sqlite.Engine
	// patience is the application's busy timeout.
	patience time.Duration
	// unwatched keeps a standby from looking at the file.
	unwatched sync.Mutex
}

func newDatabase(t *testing.T) *database {
	return &database{t: t, path: filepath.Join(t.TempDir(), "app.db"), dir: t.TempDir(), patience: time.Minute}
}

func (d *database) options(log *slog.Logger) sqlite.Options {
	return sqlite.Options{Path: d.path, Dir: d.dir, Logger: log}
}

func (d *database) OpenEngine(_ bool, log *slog.Logger) enginetest.Engine {
	d.engine = sqlite.NewEngine(d.options(log))
	return pausableEngine{d.engine, &d.unwatched}
}

type pausableEngine struct {
	*sqlite.Engine
	paused *sync.Mutex
}

func (e pausableEngine) OpenTarget(ctx context.Context) (replication.Target, error) {
	target, err := e.Engine.OpenTarget(ctx)
	if err != nil {
		return nil, err
	}
	return pausable{target.(*sqlite.Target), e.paused}, nil
}

type pausable struct {
	*sqlite.Target
	paused *sync.Mutex
}

func (p pausable) Apply(ctx context.Context, r stream.Reader, applied func(stream.Position), work *watchdog.Work) error {
	p.paused.Lock()
	defer p.paused.Unlock()
	return p.Target.Apply(ctx, r, applied, work)
}

// Tamper flips a bit of a row as a failing disk would, leaving the file's time.
func (d *database) Tamper(t *testing.T, key int64) {
	value := d.rows()[key]
	d.unwatched.Lock()
	defer d.unwatched.Unlock()
	info, err := os.Stat(d.path)
	require.NoError(t, err)
	data, err := os.ReadFile(d.path)
	require.NoError(t, err)
	flipByte(t, d.path, int64(bytes.Index(data, value)))
	require.NoError(t, os.Chtimes(d.path, time.Time{}, info.ModTime()))
}

// transact runs one transaction on a connection of its own.
func (d *database) transact(ctx context.Context, mode string, do func(*sql.Tx) error) (err error) {
	conn, err := sql.Open("sqlite", fmt.Sprintf("file:%s?_pragma=busy_timeout(%d)&_pragma=synchronous(normal)&mode=%s",
		d.path, d.patience.Milliseconds(), mode))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit()
}

func (d *database) Create(ctx context.Context) error {
	return d.transact(ctx, "rwc", func(tx *sql.Tx) error {
		_, err := tx.Exec("CREATE TABLE kv (key INTEGER PRIMARY KEY, value BLOB)")
		return err
	})
}

func (d *database) Commit(ctx context.Context, rows enginetest.Rows) error {
	return d.transact(ctx, "rw", func(tx *sql.Tx) error {
		replace, err := tx.Prepare("REPLACE INTO kv VALUES (?, ?)")
		if err != nil {
			return err
		}
		defer replace.Close()
		for key, value := range rows {
			if value == nil {
				_, err = tx.Exec("DELETE FROM kv WHERE key = ?", key)
			} else {
				_, err = replace.Exec(key, value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (d *database) Rows(ctx context.Context) (enginetest.Rows, error) {
	rows := enginetest.Rows{}
	return rows, d.transact(ctx, "rw", func(tx *sql.Tx) error {
		result, err := tx.Query("SELECT key, value FROM kv")
		if err != nil {
			return err
		}
		defer result.Close()
		for result.Next() {
			var key int64
			var value []byte
			if err := result.Scan(&key, &value); err != nil {
				return err
			}
			rows[key] = value
		}
		return result.Err()
	})
}
