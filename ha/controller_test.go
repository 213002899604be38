package ha_test

import (
	"io"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
)

func defaults() ha.Heartbeat { return ha.Heartbeat{Interval: time.Second, Timeout: 5 * time.Second} }

func running(t *testing.T) *ha.Controller {
	t.Helper()
	controller := ha.NewController(defaults)
	go controller.Run(t.Context())
	synctest.Wait()
	return controller
}

func follow(c *ha.Controller) (*ha.Session, chan *ha.LossError) {
	losses := make(chan *ha.LossError, 8)
	return c.Follow(func(loss *ha.LossError) { losses <- loss }), losses
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestThePrimaryIsLostATimeoutAfterItsLastMessage(t *testing.T) {
	for name, heardAfter := range map[string]time.Duration{"hello": 0, "between polls": 4321 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				session, losses := follow(running(t))
				if heardAfter > 0 {
					pass(heardAfter)
					session.Heard()
				}
				pass(5*time.Second - time.Nanosecond)
				require.Empty(t, losses)
				pass(time.Nanosecond)
				require.Len(t, losses, 1)
				require.Equal(t, &ha.LossError{Cause: ha.ErrHeartbeat, Timeout: 5 * time.Second, Silence: 5 * time.Second}, <-losses)
			})
		})
	}
}

func TestCloseAndExpiryGiveOneEvent(t *testing.T) {
	for cause, closedAfter := range map[error]time.Duration{io.EOF: time.Second, ha.ErrHeartbeat: 6 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			session, losses := follow(running(t))
			pass(closedAfter)
			session.Closed(io.EOF)
			session.Closed(io.EOF)
			pass(time.Minute)
			require.Len(t, losses, 1)
			require.ErrorIs(t, <-losses, cause)
		})
	}
}

func TestAnEarlierSessionHasNoEffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		controller := running(t)
		old, oldLosses := follow(controller)
		pass(4 * time.Second)
		_, losses := follow(controller)
		pass(4 * time.Second)
		old.Heard()
		old.Closed(io.EOF)
		require.Empty(t, losses)
		pass(time.Second)
		require.Len(t, losses, 1)
		require.Empty(t, oldLosses)
	})
}

func TestFollowingStartsNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before := runtime.NumGoroutine()
		for range 50 {
			follow(running(t))
		}
		pass(time.Second)
		// One for each controller's loop, and a few of the runtime's own that come and go.
		require.Less(t, runtime.NumGoroutine(), before+50+10)
	})
}

func TestPollsComeEveryHalfInterval(t *testing.T) {
	hello := time.Unix(0, 0)
	liveness := ha.NewLiveness(defaults(), hello)
	for i := range 10 {
		at, _ := liveness.NextPoll()
		require.Equal(t, time.Duration(i+1)*500*time.Millisecond, at.Sub(hello))
		require.Equal(t, i == 9, liveness.Poll(defaults(), at))
	}
	_, wanted := liveness.NextPoll()
	require.False(t, wanted)
}

func TestAStandbyThatWasFrozenReadsBeforeItJudges(t *testing.T) {
	hello := time.Unix(0, 0)
	liveness := ha.NewLiveness(defaults(), hello)
	require.False(t, liveness.Poll(defaults(), hello.Add(time.Minute)))
	require.True(t, liveness.Poll(defaults(), hello.Add(2*time.Minute)), "it is excused only once")
}

func TestATimeoutUnderTwiceTheIntervalIsRefused(t *testing.T) {
	require.NoError(t, ha.Heartbeat{Interval: time.Second, Timeout: 2 * time.Second}.Validate())
	require.EqualError(t, ha.Heartbeat{Interval: time.Second, Timeout: 1999 * time.Millisecond}.Validate(),
		"heartbeat.timeout 1.999s is under twice heartbeat.interval 1s: use at least 2s")
}

func TestNOPsGoOnlyToAStandbyThatHasHadNoPush(t *testing.T) {
	pushes := func(news bool) map[ha.Push]int {
		now, counts := time.Unix(0, 0), map[ha.Push]int{}
		pusher := ha.NewPusher(now)
		for end := now.Add(10 * time.Second); !now.After(end); {
			push, wait := pusher.Next(time.Second, news, now)
			counts[push]++
			now = now.Add(wait)
		}
		delete(counts, ha.PushNothing)
		return counts
	}
	require.Equal(t, map[ha.Push]int{ha.PushNOP: 10}, pushes(false))
	require.Equal(t, map[ha.Push]int{ha.PushReport: 200}, pushes(true))
}
