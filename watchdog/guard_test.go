package watchdog_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/watchdog"
)

func fixed(d time.Duration) watchdog.Threshold { return func() time.Duration { return d } }

// watched is a running guard.
type watched chan error

func watch(t *testing.T, run func(context.Context) error) watched {
	t.Helper()
	w := make(watched, 1)
	go func() { w <- run(t.Context()) }()
	synctest.Wait()
	return w
}

func (w watched) quietFor(t *testing.T, d time.Duration) {
	t.Helper()
	time.Sleep(d)
	synctest.Wait()
	require.Empty(t, w)
}

// firesIn checks both sides of the boundary.
func (w watched) firesIn(t *testing.T, d time.Duration, cause error) (message string) {
	t.Helper()
	w.quietFor(t, d-time.Nanosecond)
	time.Sleep(time.Nanosecond)
	synctest.Wait()
	require.Len(t, w, 1)
	var fired *watchdog.FiredError
	require.ErrorAs(t, <-w, &fired)
	require.ErrorIs(t, fired, cause)
	return fired.Error()
}

func armedCopyGuard(t *testing.T) (*watchdog.Guard, watched) {
	t.Helper()
	guard := watchdog.NewGuard(watchdog.ErrCopyStalled, fixed(2*time.Minute))
	w := watch(t, guard.Run)
	w.quietFor(t, time.Hour)
	guard.Arm()
	return guard, w
}

func TestGuardFiresAThresholdAfterTheLastFeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard, w := armedCopyGuard(t)
		w.quietFor(t, time.Minute)
		guard.Feed()
		require.Equal(t, "no copy frame arrived for 2m0s (threshold 2m0s)", w.firesIn(t, 2*time.Minute, watchdog.ErrCopyStalled))
	})
}

func TestArmingAgainDoesNotFeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard, w := armedCopyGuard(t)
		w.quietFor(t, time.Minute)
		guard.Arm()
		w.firesIn(t, time.Minute, watchdog.ErrCopyStalled)
	})
}

func TestAFrameInFlightDoesNotArmAStoppedGuard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard, w := armedCopyGuard(t)
		guard.Disarm()
		guard.Feed()
		w.quietFor(t, time.Hour)
	})
}

func TestAPauseIsNotChargedAndForgivesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard, w := armedCopyGuard(t)
		w.quietFor(t, 90*time.Second)
		guard.Pause()
		guard.Pause()
		guard.Resume()
		w.quietFor(t, time.Hour)
		guard.Resume()
		w.firesIn(t, 30*time.Second, watchdog.ErrCopyStalled)
	})
}

func TestAFrameInFlightDoesNotEndAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard, w := armedCopyGuard(t)
		guard.Pause()
		w.quietFor(t, time.Second)
		guard.Feed()
		w.quietFor(t, time.Hour)
		guard.Resume()
		w.firesIn(t, 2*time.Minute, watchdog.ErrCopyStalled)
	})
}

func TestIdleWidensForTheSilenceUnderWayAndNarrowsAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		idle := watchdog.NewIdle(fixed(time.Minute), fixed(5*time.Minute))
		w := watch(t, idle.Run)
		idle.SetCopying(true)
		w.quietFor(t, 5*time.Minute-time.Second)
		idle.Feed()
		w.quietFor(t, 2*time.Second)
		idle.Feed()
		idle.SetCopying(false)
		w.firesIn(t, time.Minute, watchdog.ErrIdle)
	})
}

func TestIdleFiresAtTheWideThresholdInACopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		idle := watchdog.NewIdle(fixed(time.Minute), fixed(5*time.Minute))
		w := watch(t, idle.Run)
		idle.SetCopying(true)
		w.firesIn(t, 5*time.Minute, watchdog.ErrIdle)
	})
}

func TestSupervisorFiresOnlyWhenBusyAndStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var progress atomic.Int64
		var busy atomic.Bool
		w := watch(t, func(ctx context.Context) error {
			return watchdog.Supervise(ctx, watchdog.ErrNoProgress, fixed(15*time.Minute),
				func() (int64, bool) { return progress.Load(), busy.Load() })
		})
		w.quietFor(t, time.Hour)
		busy.Store(true)
		for range 5 {
			w.quietFor(t, 14*time.Minute)
			progress.Add(1)
		}
		w.firesIn(t, 15*time.Minute+time.Second, watchdog.ErrNoProgress) // it looks once a second
	})
}

func TestEscalationDoublesFromTheSecondFiringAtOnePlace(t *testing.T) {
	var e watchdog.Escalation[int]
	var got []time.Duration
	for range 8 {
		e.Fired(7)
		got = append(got, e.Scale(1, 7))
	}
	require.Equal(t, []time.Duration{1, 2, 4, 8, 16, 32, 32, 32}, got)
	require.Positive(t, e.Scale(1<<62, 7), "a huge setting overflows")
	require.Equal(t, time.Duration(1), e.Scale(1, 8), "progress does not narrow it")
	e.Fired(8)
	require.Equal(t, time.Duration(1), e.Scale(1, 8))
}

func TestWorkNamesEachWaitOnceUntilItIsDone(t *testing.T) {
	var work watchdog.Work
	first, second, other := work.Wait("a lock"), work.Wait("a lock"), work.Wait("a reader")
	require.Equal(t, "a lock; a reader", work.WaitingOn())
	first()
	other()
	require.Equal(t, "a lock", work.WaitingOn())
	second()
	require.Empty(t, work.WaitingOn())
}
