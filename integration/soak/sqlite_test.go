package soak

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
)

// SQLite has no server. What crashes is a process with the file open.
const (
	clientCrash mishap = "client crash"
	heldLock    mishap = "held lock"
)

func sqliteEngine() engine {
	return engine{
		name:        "SQLite",
		mishaps:     []mishap{clientCrash, heldLock},
		copyRate:    1 << 20,
		journalSize: 1 << 20,
		install: func(harness.T, string) func(harness.T, string) database {
			return func(t harness.T, dir string) database {
				return &sqliteDatabase{DB: sqlitedb.At(t, filepath.Join(dir, "app.db")), t: t}
			}
		},
	}
}

type sqliteDatabase struct {
	*sqlitedb.DB
	t harness.T
	// workload is nil on a standby.
	workload *sqlitedb.Workload
}

func (db *sqliteDatabase) prepare() {
	db.Fill(4 << 20)
	db.workload = sqlitedb.NewWorkload(*seed)
}

func (db *sqliteDatabase) dropBulk() { db.Shell("DROP TABLE bulk;") }

func (db *sqliteDatabase) churn(ctx context.Context, n int) error {
	return db.try(ctx, fmt.Sprintf("UPDATE orders SET reference = hex(randomblob(16)) WHERE id %% 1000 = %d;", n%1000))
}

func (db *sqliteDatabase) migrate(ctx context.Context, _ int) error {
	return db.try(ctx, db.workload.Session(3))
}

func (db *sqliteDatabase) try(ctx context.Context, script string) error {
	cmd := db.Command()
	cmd.Stdin = strings.NewReader(script)
	if err := cmd.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	return cmd.Wait()
}

// suffer has a client begin a transaction, and kills it in there.
func (db *sqliteDatabase) suffer(m mishap, _ int) (mend func()) {
	if _, err := os.Stat(db.Path); err != nil {
		return nil // a first copy is still in its staging file
	}
	script := "BEGIN; SELECT count(*) FROM orders;"
	switch {
	case m == heldLock:
		script = "BEGIN IMMEDIATE;"
	case db.workload != nil:
		// So small a cache leaves uncommitted frames in the WAL.
		script = "PRAGMA cache_size = 5; BEGIN IMMEDIATE; UPDATE orders SET cents = -1 WHERE id < 1000;"
	}
	cmd := db.Command()
	input, err := cmd.StdinPipe()
	require.NoError(db.t, err)
	client := harness.Spawn(db.t, cmd)
	_, err = io.WriteString(input, script+"\n")
	require.NoError(db.t, err)
	return client.Kill
}

func (*sqliteDatabase) revive() {}

func (*sqliteDatabase) agentEnv() []string { return nil }
