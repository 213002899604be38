package pgtest

import (
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/testrun"
)

// T is a test, or the benchmark in place of one.
type T = testrun.T

// skip skips a test, and fails whatever cannot be skipped.
func skip(t T, why string) {
	t.Helper()
	if test, ok := t.(interface{ Skip(args ...any) }); ok {
		test.Skip(why)
	}
	fail(t, why)
}

func fail(t T, why string) {
	t.Helper()
	require.FailNow(t, why)
}
