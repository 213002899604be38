package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCopyEndsTheSessionsThatAnInterruptedFenceLeft(t *testing.T) {
	t.Parallel()
	from, to := newDatabase(t), newDatabase(t)
	from.Exec(t, "CREATE TABLE t (k int PRIMARY KEY)")
	early := to.Connect(t)
	to.Exec(t, "ALTER DATABASE "+to.Name+" SET default_transaction_read_only = on")
	b := newRig(t, from, to)
	require.True(t, b.send(never))

	_, err := early.Exec(t.Context(), "INSERT INTO t VALUES (1)")
	require.Error(t, err)
	b.requireSame()
}
