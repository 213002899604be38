package postgres_test

import (
	"testing"

	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/internal/pgtest"
)

// ownServer is for a database whose commits wait, which is set for a whole server.
func ownServer(t *testing.T, opts pgtest.Options) database {
	return database{pgtest.Start(t, opts).CreateDatabase(t), t.TempDir()}
}

func TestFailoverConformance(t *testing.T) {
	t.Parallel()
	enginetest.FailoverConformance(t, true, func(t *testing.T) enginetest.Database { return ownServer(t, pgtest.Options{}) })
}
