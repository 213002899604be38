package testrun

import (
	"context"

	"github.com/stretchr/testify/require"
)

// T is the part of testing.TB that fixtures need, so that the benchmark can
// stand in for a test.
type T interface {
	require.TestingT
	Helper()
	Logf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	Context() context.Context
}
