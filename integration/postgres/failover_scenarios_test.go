package postgres_test

import (
	"testing"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/postgres"
	"github.com/replagent/replagent/integration/scenario"
)

func TestFailoverOnPostgreSQL(t *testing.T) {
	t.Parallel()
	scenario.RunFailover(t, scenario.Failover{New: func(t harness.T) scenario.Ledger { return postgres.NewLedger(t) }})
}
