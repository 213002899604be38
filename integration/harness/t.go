package harness

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/testrun"
)

// Patience bounds every wait. It is far beyond what a loaded machine needs,
// so that running out of it means a wedge and never slowness.
const Patience = 2 * time.Minute

const pollInterval = 20 * time.Millisecond

// T is a test, or the benchmark in place of one.
type T = testrun.T

// Dir makes a directory that lasts until the test ends. Its path is short
// enough for a Unix socket, and other users may pass through it.
func Dir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "replagent")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.Chmod(dir, 0o755))
	return dir
}

// Until waits for a condition, named by what for the failure message.
func Until(t T, what string, holds func() bool) {
	t.Helper()
	Retry(t, what, func() error {
		if holds() {
			return nil
		}
		return os.ErrDeadlineExceeded
	})
}

// Retry waits until attempt succeeds, and otherwise fails with its last error.
func Retry(t T, what string, attempt func() error) {
	t.Helper()
	for first := time.Now(); ; {
		began := time.Now()
		err := attempt()
		if err == nil {
			return
		}
		if time.Since(first) > Patience {
			require.FailNow(t, fmt.Sprintf("waited %s for %s: %v", Patience, what, err))
		}
		// Neither a costly attempt nor a long wait may starve the processes that it waits for.
		time.Sleep(min(max(pollInterval, 2*time.Since(began), min(time.Since(first)/10, 5*pollInterval)), time.Second/2))
	}
}

// Throughout checks that a condition holds for a whole span. It is for
// showing that something does not happen.
func Throughout(t T, span time.Duration, check func()) {
	t.Helper()
	const checks = 8
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(span / checks) {
		check()
	}
	check()
}

// Background runs task until stop is called or the test ends. Either cancels
// the task's context, waits for it, and requires that it returned nil.
func Background(t T, task func(ctx context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- task(ctx) }()
	stop = func() {
		t.Helper()
		cancel()
		if err, first := <-result; first {
			close(result)
			require.NoError(t, err)
		}
	}
	t.Cleanup(stop)
	return stop
}
