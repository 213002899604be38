package replication_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/watchdog"
)

// The count of goroutines takes in the runtime's own, which come and go. A leak
// of one in each round is far more than these.
const strayGoroutines = 10

// impostor listens in the primary's place, and hands each connection to serve.
func (r *rig) impostor(serve func(net.Conn)) net.Listener {
	listener := r.Network.Listen("a")
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serve(conn)
		}
	}()
	return listener
}

func TestAHandshakeThatNeverEndsHasADeadline(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		listener := r.impostor(func(net.Conn) {})
		r.B.Start()
		require.Empty(t, r.after(10*time.Second-time.Millisecond).LastError)
		require.Contains(t, r.after(time.Millisecond).LastError, "the handshake took over 10s")
		require.NoError(t, listener.Close())
		r.A.Start()
		r.requireEqual()
	})
}

func TestBackoffGrowsAndNothingLeaksWhenEveryLinkIsDropped(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		listener := r.impostor(func(conn net.Conn) { _ = conn.Close() })
		r.B.Options.Logger = slog.New(slog.DiscardHandler)
		r.B.Start()
		r.after(2 * time.Minute)
		require.InDelta(t, 15, r.Network.Dials(), 4)
		goroutines := runtime.NumGoroutine()
		r.after(9 * time.Hour)
		require.InDelta(t, 1250, r.Network.Dials(), 200, "it should try about every 26 s")
		require.Less(t, runtime.NumGoroutine(), goroutines+strayGoroutines)
		require.NoError(t, listener.Close())
		r.A.Start()
		r.requireEqual()
	})
}

func TestBackoffResetsOnProgressNotOnConnect(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.source.On(enginetest.StepPlan, func(context.Context, *watchdog.Work) error { return errors.New("no plan today") })
		r.Start()
		require.Contains(t, r.after(10*time.Minute).LastError, "no plan today")
		require.Less(t, r.Network.Dials(), 45)

		r.source.On(enginetest.StepPlan, nil)
		r.Wait()
		r.Network.Cut()
		require.True(t, r.after(time.Second).Ready)
	})
}

func TestACutCountsOnceAndLeavesNothingBehind(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Start()
		r.after(time.Minute)
		goroutines := runtime.NumGoroutine()
		for range 50 {
			r.Network.Cut()
			require.True(t, r.after(10*time.Second).Ready)
		}
		require.Equal(t, counts{replication.CauseClosed: 50}, r.reconnects())
		require.Less(t, runtime.NumGoroutine(), goroutines+strayGoroutines)
	})
}

func TestNothingOfAnEarlierSessionOrCopyReachesTheNext(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		// The first session's guard is about to fire when its link is cut.
		r.fault(replication.FaultCopyStall, 5)
		r.source.On(enginetest.StepEnd, hang)
		r.Start()
		r.after(119 * time.Second)
		r.Network.Cut()
		r.after(time.Minute)
		require.Equal(t, counts{replication.CauseClosed: 1}, r.reconnects())

		// This copy gets as far as its end, and is then given up for another.
		r.source.On(enginetest.StepEnd, nil)
		once(r.target, enginetest.StepFinish, func(context.Context, *watchdog.Work) error {
			r.source.On(enginetest.StepEnd, hang)
			return copy.ErrStalePlan
		})
		r.Network.Cut()
		status := r.after(time.Minute)
		require.Equal(t, status.Copy.TotalBytes, status.Copy.DoneBytes)
		require.Equal(t, replication.StateCopying, status.State)
		rows, _ := r.target.Rows(t.Context())
		require.Empty(t, rows, "the new copy was finished on the old one's word")

		r.source.On(enginetest.StepEnd, nil)
		r.requireEqual()
	})
}

func TestASourceCanAskForANewPlan(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		var plans atomic.Int32
		r.source.On(enginetest.StepPlan, func(context.Context, *watchdog.Work) error { plans.Add(1); return nil })
		once(r.source, enginetest.StepEnd, func(context.Context, *watchdog.Work) error { return copy.ErrStalePlan })
		r.Start()
		r.requireEqual()
		require.EqualValues(t, 2, plans.Load())
	})
}

func TestNOPsAreSentOnlyWhileIdle(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nops := func() int64 { return r.A.Status().Standbys[0].Heartbeats }
		r.Start()
		r.after(time.Minute)
		idle := nops()
		require.InDelta(t, 60, idle, 1)
		for range 100 {
			r.write(0, 10)
			r.after(600 * time.Millisecond)
		}
		require.Equal(t, idle, nops())
	})
}

func TestWhatCannotBeAppliedStopsTheStandbyThere(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Start()
		r.Wait()
		position := r.after(0).Position
		var tries atomic.Int32
		r.target.On(enginetest.StepApply, func(context.Context, *watchdog.Work) error {
			tries.Add(1)
			return errors.New("no such column")
		})
		r.write(0, 10)
		status := r.after(time.Hour)
		require.Equal(t, replication.StateStopped, status.State)
		require.False(t, status.Ready)
		require.Equal(t, position, status.Position)
		require.Equal(t, "apply after "+position+": no such column", status.LastError)
		require.Equal(t, status.LastError, r.A.Status().Standbys[0].LastError)
		require.Less(t, tries.Load(), int32(200))

		r.target.On(enginetest.StepApply, nil)
		r.requireEqual()
	})
}

func TestAStandbyIsNotReadyWhileItsPrimaryCannotCapture(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Start()
		r.Wait()
		r.source.On(enginetest.StepCapture, func(context.Context, *watchdog.Work) error { return errors.New("disk full") })
		r.write(0, 10)
		status := r.after(10 * time.Minute)
		require.False(t, status.Ready)
		require.Equal(t, "on the primary: capture, which is stopped", status.WaitingOn)
		require.Equal(t, "on the primary: capture: disk full", status.LastError)
		r.source.On(enginetest.StepCapture, nil)
		r.requireEqual()
	})
}

func TestWaitNoticesAWriteBehindTheAgentsBack(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Start()
		r.Wait()
		require.NoError(t, r.target.Commit(t.Context(), enginetest.Rows{-1: []byte("mine")}))
		r.requireEqual()
		require.Len(t, r.B.Status().SetAside, 1)
	})
}

func TestWaitStandbysCountsOnlyThoseThatHoldTheCommit(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		wait := func(n int) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			return r.A.WaitStandbys(ctx, n)
		}
		r.Start()
		require.NoError(t, wait(1))
		require.ErrorIs(t, wait(2), context.DeadlineExceeded)
		r.B.Stop()
		r.write(0, 10)
		require.ErrorIs(t, wait(1), context.DeadlineExceeded)
		require.Equal(t, replication.StateDisconnected, r.A.Status().Standbys[0].State)
		r.B.Start()
		require.InDelta(t, 60, r.A.Status().Standbys[0].LagSeconds, 1)
		require.NoError(t, wait(1))
	})
}

func TestAStandbyInAResyncHoldsNothing(t *testing.T) {
	for range 10 { // the wrong answer was a matter of scheduling
		simulate(t, func(t *testing.T, r *rig) {
			r.A.Options.JournalMaxSize = 256 << 10
			r.Start()
			r.after(time.Second) // by when the primary no longer keeps the journal for the copy
			r.B.Stop()
			for range 10 {
				r.write(0, 100<<10)
				r.after(time.Millisecond)
			}
			r.target.On(enginetest.StepWrite, hang)
			r.B.Start()
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			require.ErrorIs(t, r.A.WaitStandbys(ctx, 1), context.DeadlineExceeded)
		})
	}
}

func TestTheCopyKeepsToTheLowerRateLimit(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.A.Options.Tuning.CopyMaxRate, r.B.Options.Tuning.CopyMaxRate = dbSize/10, dbSize/100
		r.Start()
		status := r.after(50 * time.Second)
		require.InDelta(t, dbSize/2, status.Copy.DoneBytes, dbSize/20)
		require.InDelta(t, 50, status.Copy.ETASeconds, 5)
		require.Len(t, status.Copy.Tables, 2)
		require.InDelta(t, 50, status.Copy.Tables[0].ETASeconds, 15)
		r.requireEqual()
		require.Empty(t, r.reconnects())
	})
}

func TestALongCopyDoesNotOutrunTheJournal(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		var plans atomic.Int32
		r.source.On(enginetest.StepPlan, func(context.Context, *watchdog.Work) error { plans.Add(1); return nil })
		r.A.Options.JournalMaxSize, r.B.Options.JournalMaxSize = 256<<10, 256<<10
		r.fault(replication.FaultCopySilence, 5)
		r.Start()
		for key := range int64(rowCount) {
			r.after(time.Second)
			r.write(key, rowSize)
		}
		r.requireEqual()
		require.EqualValues(t, 1, plans.Load())
	})
}

func TestADamagedJournalOnEitherNodeLosesNothing(t *testing.T) {
	for _, node := range []string{"primary", "standby"} {
		t.Run(node, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				r.Start()
				r.Wait()
				r.write(0, 1000)
				r.Wait()
				r.B.Stop()
				r.write(1, 1000)
				r.after(time.Second)
				r.A.Stop()

				dir := map[string]string{"primary": r.A.Options.Dir, "standby": r.B.Options.Dir}[node]
				paths, err := filepath.Glob(filepath.Join(dir, "journal", "*.seg"))
				require.NoError(t, err)
				data, err := os.ReadFile(paths[0])
				require.NoError(t, err)
				data[len(data)-100]++
				require.NoError(t, os.WriteFile(paths[0], data, 0o600))

				r.Start()
				r.requireEqual()
				require.Equal(t, node == "primary", r.B.Status().Copy.DoneBytes > 0, "only a lost history needs a resync")
			})
		})
	}
}
