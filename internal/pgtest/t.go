package pgtest

import (
	"context"

	"github.com/stretchr/testify/require"
)

// T is the part of testing.TB that the package needs, so that a benchmark
// program can stand in for a test.
type T interface {
	require.TestingT
	Helper()
	Logf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	Context() context.Context
}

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
