package main

import (
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/replagent/replagent/integration/harness"
)

const (
	spinLimit  = 10 * time.Minute
	leastPause = 100 * time.Microsecond
)

// spinUntil waits for a condition whose moment is being measured. It overshoots
// by at most leastPause or a two-hundredth of the wait, so that a long wait
// takes next to no processor time from what it measures.
func spinUntil(t harness.T, what string, holds func() bool) {
	for began := time.Now(); !holds(); {
		waited := time.Since(began)
		require.NoError(t, t.Context().Err())
		require.Less(t, waited, spinLimit, "waiting for %s", what)
		// time.Sleep rounds up to a millisecond in an idle process.
		pause := unix.NsecToTimespec(int64(max(leastPause, waited/200)))
		_ = unix.Nanosleep(&pause, nil)
	}
}
