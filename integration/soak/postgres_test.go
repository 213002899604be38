package soak

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/postgres"
	"github.com/replagent/replagent/internal/pgtest"
)

const (
	serverCrash  mishap = "server crash"
	serverHang   mishap = "server hang"
	endedSession mishap = "ended session"
)

func postgresEngine() engine {
	return engine{
		name:        "PostgreSQL",
		mishaps:     []mishap{serverCrash, serverHang, endedSession},
		copyRate:    384 << 10,
		journalSize: 256 << 10,
		install: func(t harness.T, dir string) func(harness.T, string) database {
			server := pgtest.Start(t, pgtest.Options{Parent: dir, Settings: []string{
				"shared_buffers = 16MB", "max_connections = 60", "min_wal_size = 32MB", "max_wal_size = 64MB",
			}})
			return func(t harness.T, _ string) database { return newPostgresDatabase(t, server) }
		},
	}
}

type postgresDatabase struct {
	*postgres.Orders
	t harness.T
	// conn is for churn and migrate, so that their transactions overlap those of Write.
	conn *pgx.Conn
}

func newPostgresDatabase(t harness.T, server *pgtest.Server) *postgresDatabase {
	db := &postgresDatabase{Orders: postgres.NewOrders(t, server), t: t}
	t.Cleanup(func() {
		if db.conn != nil {
			_ = db.conn.Close(context.Background())
		}
		// Otherwise the server is about to go, and may be hung.
		if !t.Failed() && t.Context().Err() == nil {
			server.Admin().Exec(t, "DROP DATABASE "+db.Name+" WITH (FORCE)")
		}
	})
	return db
}

func (db *postgresDatabase) prepare() {
	db.Fill(2 << 20)
	for _, name := range []string{"churn.sql", "evolve.sql"} {
		script, err := os.ReadFile(filepath.Join(harness.Root(db.t), "integration", "postgres", "testdata", name))
		require.NoError(db.t, err)
		db.Script(db.t, string(script))
	}
}

func (db *postgresDatabase) dropBulk() { db.Exec(db.t, "DROP TABLE bulk") }

func (db *postgresDatabase) churn(ctx context.Context, n int) error { return db.call(ctx, "churn", n) }

func (db *postgresDatabase) migrate(ctx context.Context, n int) error {
	return db.call(ctx, "evolve", n)
}

func (db *postgresDatabase) call(ctx context.Context, function string, n int) (err error) {
	if db.conn == nil || db.conn.IsClosed() {
		if db.conn, err = pgx.Connect(ctx, db.URL()); err != nil {
			return err
		}
	}
	_, err = db.conn.Exec(ctx, fmt.Sprintf("SELECT %s(hashint8(%d::int8 * 1000000 + %d) / 2147483648.0)", function, *seed%1e9, n))
	return err
}

func (db *postgresDatabase) suffer(m mishap, dice int) (mend func()) {
	switch m {
	case serverCrash:
		db.Server.Crash(db.t)
		return func() { db.Server.Start(db.t) }
	case serverHang:
		return db.Server.Freeze(db.t)
	}
	ended, err := db.Server.Admin().Try(db.t.Context(), fmt.Sprintf(`SELECT pg_terminate_backend(pid) FROM (SELECT pid FROM pg_stat_activity
		WHERE application_name ~ '^(replagent|pg_dump)' ORDER BY hashint4(pid + %d) LIMIT 1) chosen`, dice))
	if err != nil || ended != "t" {
		return nil
	}
	return func() {}
}

// revive is an operator's restart. A server that cannot write its WAL panics, and
// exits if its recovery cannot write either.
func (db *postgresDatabase) revive() {
	if _, err := db.Server.Admin().Try(db.t.Context(), "SELECT"); err != nil {
		db.Server.Crash(db.t)
		db.Server.Start(db.t)
	}
}

func (db *postgresDatabase) agentEnv() []string {
	return []string{"PATH=" + db.Server.Programs.SearchPath()}
}
