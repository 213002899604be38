package sqlite_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/internal/sqlite"
	"github.com/replagent/replagent/replication/stream"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	enginetest.Conformance(t, func(t *testing.T) enginetest.Database { return newDatabase(t) })
}

// database is a file, and the engine's folder for it.
type database struct {
	t         *testing.T
	path, dir string
}

func newDatabase(t *testing.T) *database {
	return &database{t: t, path: filepath.Join(t.TempDir(), "app.db"), dir: t.TempDir()}
}

func (d *database) options(log *slog.Logger) sqlite.Options {
	return sqlite.Options{Path: d.path, Dir: d.dir, Logger: log}
}

func (d *database) OpenSource(ctx context.Context, _ stream.ClusterID, log *slog.Logger) (enginetest.Source, error) {
	return sqlite.OpenSource(ctx, d.options(log))
}

func (d *database) OpenTarget(ctx context.Context, _ bool, log *slog.Logger) (enginetest.Target, error) {
	return sqlite.OpenTarget(ctx, d.options(log))
}

// transact runs one transaction on a connection of its own.
func (d *database) transact(ctx context.Context, mode string, do func(*sql.Tx) error) (err error) {
	conn, err := sql.Open("sqlite", "file:"+d.path+"?_pragma=busy_timeout(60000)&_pragma=synchronous(normal)&mode="+mode)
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
	return d.transact(ctx, "rw", func(tx *sql.Tx) (err error) {
		for key, value := range rows {
			if value == nil {
				_, err = tx.Exec("DELETE FROM kv WHERE key = ?", key)
			} else {
				_, err = tx.Exec("REPLACE INTO kv VALUES (?, ?)", key, value)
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
