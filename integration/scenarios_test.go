package integration

import (
	"path/filepath"
	"testing"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/scenario"
	"github.com/replagent/replagent/integration/sqlitedb"
	"github.com/replagent/replagent/internal/testrun"
)

func sqliteEngine() scenario.Engine {
	return scenario.Engine{
		New:       func(t harness.T) scenario.Database { return sqlitedb.New(t) },
		NewIn:     func(t harness.T, dir string) scenario.Database { return sqlitedb.At(t, filepath.Join(dir, "app.db")) },
		LargeSize: testrun.Size[int64](60e6, 500e6),
		MaxResend: 1.1,
	}
}

func TestScenariosOnSQLite(t *testing.T) {
	t.Parallel()
	scenario.Run(t, sqliteEngine())
}

func TestFailoverOnSQLite(t *testing.T) {
	t.Parallel()
	scenario.RunFailover(t, scenario.Failover{
		New:       func(t harness.T) scenario.Ledger { return sqlitedb.NewLedger(t) },
		ReadAside: func(t harness.T, path string) scenario.Entries { return sqlitedb.At(t, path).Entries() },
	})
}
