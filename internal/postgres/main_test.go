package postgres_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/internal/postgres"
)

var servers pgtest.Pool

func TestMain(m *testing.M) {
	if installed := pgtest.Installed(); len(installed) > 0 {
		_ = os.Setenv("PATH", installed[len(installed)-1].SearchPath()) // for a pg_dump that reads every version
	}
	code := m.Run()
	if err := servers.Close(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// database is a scratch database and the folder of its engine.
type database struct {
	pgtest.Database
	dir string
	// sessions are the application's. A connection costs more than most of what is done with one.
	sessions *pgxpool.Pool
}

func databaseOf(t *testing.T, db pgtest.Database) database {
	config, err := pgxpool.ParseConfig(db.URL())
	require.NoError(t, err)
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return true } // a change of role ends them
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec                   // a copy may replace the table
	sessions, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(sessions.Close)
	return database{db, t.TempDir(), sessions}
}

func newDatabase(t *testing.T) database {
	return databaseOf(t, servers.Server(t, "shared", pgtest.Options{}).CreateDatabase(t))
}

func (d database) OpenEngine(overwrite bool, log *slog.Logger) enginetest.Engine {
	return postgres.NewEngine(postgres.Options{URL: d.URL(), Dir: d.dir, Overwrite: overwrite, Logger: log})
}

func (d database) session(ctx context.Context, fn func(*pgx.Conn) error) error {
	return d.sessions.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return fn(conn.Conn()) })
}

func (d database) Create(ctx context.Context) error {
	_, err := d.Try(ctx, "CREATE TABLE kv (key int8 PRIMARY KEY, value bytea NOT NULL)")
	return err
}

func (d database) Commit(ctx context.Context, rows enginetest.Rows) error {
	var (
		keys   []int64
		values [][]byte
	)
	for key, value := range rows {
		keys, values = append(keys, key), append(values, value)
	}
	return d.session(ctx, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, `
			WITH given AS (SELECT * FROM unnest($1::int8[], $2::bytea[]) g (key, value)),
			  gone AS (DELETE FROM kv USING given WHERE kv.key = given.key AND given.value IS NULL)
			INSERT INTO kv SELECT * FROM given WHERE value IS NOT NULL ON CONFLICT (key) DO UPDATE SET value = excluded.value`, keys, values)
		return err
	})
}

func (d database) Rows(ctx context.Context) (enginetest.Rows, error) {
	all := enginetest.Rows{}
	return all, d.session(ctx, func(conn *pgx.Conn) error {
		var (
			key   int64
			value []byte
		)
		rows, _ := conn.Query(ctx, "TABLE kv")
		_, err := pgx.ForEachRow(rows, []any{&key, &value}, func() error {
			all[key] = value
			return nil
		})
		return err
	})
}

func TestConformance(t *testing.T) {
	enginetest.Conformance(t, func(t *testing.T) enginetest.Database { return newDatabase(t) })
}
