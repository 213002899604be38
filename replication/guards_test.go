package replication_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

func TestEachStallInACopyTripsItsOwnGuardAndResumes(t *testing.T) {
	for name, c := range map[string]struct {
		fault     replication.FaultKind
		copyStall time.Duration
		threshold time.Duration
		cause     replication.Cause
	}{
		"frames stop and pings go on":      {replication.FaultCopyStall, 2 * time.Minute, 2 * time.Minute, replication.CauseCopyStall},
		"silence at the defaults":          {replication.FaultCopySilence, 2 * time.Minute, 2 * time.Minute, replication.CauseCopyStall},
		"silence with only the idle guard": {replication.FaultCopySilence, never, 5 * time.Minute, replication.CauseIdle},
		"only pings on both links":         {replication.FaultSessionSilence, 2 * time.Minute, 5 * time.Second, replication.CauseHeartbeat},
	} {
		for when, after := range map[string]int64{"at the start": 0, "half way": rowCount / 2} {
			t.Run(name+" "+when, func(t *testing.T) {
				simulate(t, func(t *testing.T, r *rig) {
					r.fault(c.fault, after)
					r.B.Options.Tuning.CopyStall = c.copyStall
					r.Start()
					require.InDelta(t, after*rowSize, r.after(time.Second).Copy.DoneBytes, 2*rowSize)
					r.requireFiresIn(c.threshold-time.Second, c.cause)
					firing := r.after(0).LastFirings[c.cause]
					require.Equal(t, "copy", firing.Phase)
					require.InDelta(t, c.threshold.Seconds(), firing.SilenceSeconds, 0.001)
					r.write(rowCount, 10)
					r.requireEqual()
					r.requireCopiedOnce()
					require.Equal(t, counts{c.cause: 1}, r.reconnects())
				})
			})
		}
	}
}

func TestChangesFlowingDoNotHideAStalledCopy(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.fault(replication.FaultCopyStall, 5)
		r.Start()
		for range 119 {
			r.after(time.Second)
			r.write(rowCount, 10)
		}
		r.requireFiresIn(time.Second, replication.CauseCopyStall)
		r.requireEqual()
	})
}

func TestIdleNarrowsOnceTheCopyIsFinished(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.B.Options.Tuning.Heartbeat.Timeout = never
		r.Start()
		r.after(0)
		r.Network.Swallow(true)
		r.requireFiresIn(time.Minute, replication.CauseIdle)
		require.False(t, r.after(time.Minute).Ready)
		r.Network.Swallow(false)
		r.write(0, 10)
		r.requireEqual()
	})
}

func TestAStalledStreamTripsItsGuardOnlyWhileThePrimaryIsAhead(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.fault(replication.FaultStreamStall, 0)
		r.Start()
		require.True(t, r.after(16*time.Minute).Ready)
		r.write(0, 10)
		status := r.after(time.Minute + 50*time.Millisecond) // the report waits that long for more news
		require.Positive(t, status.LagBytes)
		require.InDelta(t, 60, status.LagSeconds, 0.1)
		r.requireFiresIn(time.Minute, replication.CauseStreamStall)
		r.requireEqual()
		require.Zero(t, r.after(time.Second).LagSeconds)
	})
}

func TestAShorterThresholdAppliesToTheSilenceUnderWay(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.fault(replication.FaultCopyStall, 5)
		r.Start()
		r.after(10 * time.Second)
		tuning := replication.DefaultTuning()
		tuning.CopyStall = 30 * time.Second
		r.B.Retune(tuning)
		r.requireFiresIn(20*time.Second, replication.CauseCopyStall)
	})
}

func TestAStandbyWithShortThresholdsSetsItsPrimarysPace(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		tuning := &r.B.Options.Tuning
		tuning.Idle, tuning.Heartbeat.Interval, tuning.Heartbeat.Timeout = time.Second, 100*time.Millisecond, 300*time.Millisecond
		r.Start()
		require.True(t, r.after(time.Minute).Ready)
		require.Empty(t, r.reconnects())
	})
}

func TestASourceSlowerThanTheThresholdConverges(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.B.Options.Tuning.CopyStall = 4 * time.Second
		r.source.On(enginetest.StepRead, func(ctx context.Context, _ *watchdog.Work) error { return sleep(ctx, 10*time.Second) })
		r.Start()
		r.requireEqual()
		require.Positive(t, r.reconnects()[replication.CauseCopyStall])
	})
}

func TestWorkThatMovesAndANamedWaitAreNotStalls(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		release := make(chan struct{})
		r.source.On(enginetest.StepPlan, blockUntil(release))
		r.source.On(enginetest.StepEnd, func(ctx context.Context, work *watchdog.Work) (err error) {
			for i := 0; i < 16 && err == nil; i++ {
				work.Advance(1)
				err = sleep(ctx, time.Minute)
			}
			return err
		})
		r.Start()
		require.Equal(t, "on the primary: a lock held by pid 7", r.after(16*time.Minute).WaitingOn)
		close(release)
		r.requireEqual()
		require.Empty(t, r.reconnects())
	})
}

func TestAHungLastStepIsRestartedWithoutSendingChunksAgain(t *testing.T) {
	for step, cause := range map[enginetest.Step]replication.Cause{
		enginetest.StepEnd: replication.CauseCopyStall, enginetest.StepFinish: replication.CauseSupervisor,
	} {
		t.Run(string(step), func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				once(r.source, step, hang)
				once(r.target, step, hang)
				r.Start()
				require.True(t, r.after(3*time.Minute).Ready)
				r.requireEqual()
				r.requireCopiedOnce()
				require.Equal(t, counts{cause: 1}, r.reconnects())
			})
		})
	}
}

func TestABlockedDatabaseIsNotBlamedOnThePrimary(t *testing.T) {
	const extra = 20 << 20
	for _, step := range []enginetest.Step{enginetest.StepWrite, enginetest.StepApply} {
		t.Run(string(step), func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				release := make(chan struct{})
				r.target.On(step, blockUntil(release))
				r.B.Options.JournalMaxSize = 1 << 20
				if step == enginetest.StepApply {
					r.Start()
					r.Wait()
				}
				for key := range int64(extra / rowSize) {
					r.write(rowCount+key, rowSize)
					time.Sleep(time.Millisecond)
				}
				if step == enginetest.StepWrite {
					r.Start()
				}
				require.Equal(t, "a lock held by pid 7", r.after(16*time.Minute).WaitingOn)
				require.Empty(t, r.reconnects())
				require.Less(t, r.Network.Sent(), int64(extra/2), "the link was not held back")

				// The primary's death is noticed all the same.
				r.A.Stop()
				require.False(t, r.after(time.Second).Ready)
				r.A.Start()
				close(release)
				r.requireEqual()
			})
		})
	}
}

func TestTheSupervisorFiresWhenFramesFlowAndTheCursorIsStuck(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		// No other guard is in reach, and the journal keeps moving.
		r.B.Options.Tuning.StreamStall = never
		r.source.On(enginetest.StepRead, func(ctx context.Context, _ *watchdog.Work) error { return sleep(ctx, time.Minute) })
		r.target.On(enginetest.StepCommit, hang)
		r.Start()
		for range 15 {
			require.Empty(t, r.reconnects())
			r.write(rowCount, 10)
			r.after(time.Minute)
		}
		r.target.On(enginetest.StepCommit, nil)
		r.source.On(enginetest.StepRead, nil)
		require.Greater(t, r.Network.Sent(), int64(dbSize/2))
		r.after(2 * time.Second)
		require.Equal(t, counts{replication.CauseSupervisor: 1}, r.reconnects())
		r.requireEqual()
	})
}

func TestTheSupervisorTakesNoLookAtAnIdleDatabaseForProgress(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.B.Options.Tuning.StreamStall = never
		r.fault(replication.FaultStreamStall, 0)
		r.Start()
		r.after(time.Minute)
		r.write(0, 10)
		r.after(16 * time.Minute)
		require.Equal(t, counts{replication.CauseSupervisor: 1}, r.reconnects())
		r.requireEqual()
	})
}

func TestTheSupervisorSparesAResyncThatIsSlowToBegin(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.B.Options.Tuning.Supervisor = 5 * time.Minute
		r.Start()
		r.Wait()
		r.target.Damage(enginetest.Rows{3: nil})
		r.target.On(enginetest.StepBegin, func(ctx context.Context, work *watchdog.Work) (err error) {
			for i := 0; i < 20 && err == nil; i++ {
				work.Advance(1)
				err = sleep(ctx, time.Minute/2)
			}
			return err
		})
		_, err := r.B.Repair(t.Context())
		require.NoError(t, err)
		require.Zero(t, r.reconnects()[replication.CauseSupervisor])
	})
}

func TestAWedgedCaptureIsRestarted(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Start()
		r.Wait()
		once(r.source, enginetest.StepCapture, hang)
		r.write(0, 10)
		before := r.after(time.Minute).Position
		require.NotEqual(t, before, r.after(3*time.Minute).Position)
		r.requireEqual()
	})
}

func TestAPrimaryThatNeverAnswersAResumeIsGivenUp(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		// A standby is answered only once the database is open.
		r.A.Database = unopened{r.source}
		r.Start()
		r.requireFiresIn(2*time.Minute, replication.CauseStreamStall)
		require.Equal(t, "resume", r.after(0).LastFirings[replication.CauseStreamStall].Phase)
	})
}

// unopened is a primary's database that never opens.
type unopened struct{ *enginetest.Memory }

func (u unopened) OpenEngine(bool, *slog.Logger) enginetest.Engine { return u }

func (unopened) OpenSource(ctx context.Context, _ stream.ClusterID) (replication.Source, error) {
	return nil, hang(ctx, nil)
}

func TestAPrimaryGivesUpAStandbyThatItCannotHear(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Start()
		r.after(10 * time.Second)
		r.Network.Block("b", "a")
		r.after(58 * time.Second)
		require.Equal(t, replication.StateStreaming, r.A.Status().Standbys[0].State)
		r.after(3 * time.Second)
		require.Equal(t, replication.StateDisconnected, r.A.Status().Standbys[0].State)
	})
}

func TestAFenceThatHangsIsTriedAgain(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Start()
		r.Wait()
		once(r.source, enginetest.StepFence, hang)
		_, err := r.B.Promote(r.bounded(), false)
		require.ErrorContains(t, err, "still takes writes")
		r.after(2 * time.Minute)
		require.True(t, r.A.Status().Writable)
	})
}

func TestADatabaseThatHangsOnOpeningIsOpenedAgain(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		once(r.source, enginetest.StepOpen, hang)
		once(r.target, enginetest.StepOpen, hang)
		r.Start()
		r.after(2*time.Minute - time.Second)
		require.False(t, r.A.Status().Ready)
		r.after(2 * time.Minute)
		require.True(t, r.A.Status().Ready)
		require.True(t, r.B.Status().Ready)
	})
}

func TestVotersDialAgainOnceTheirLinksHaveFallenSilent(t *testing.T) {
	trio(t, false, func(t *testing.T, r *rig, _ *enginetest.Member) {
		for range 4 { // after the first, no pair of voters has yet to make its links
			r.Network.Swallow(true)
			r.after(10 * time.Second)
			r.Network.Swallow(false)
			r.after(30 * time.Second)
			require.NoError(t, commit(t, r.Writable(), -1))
		}
	})
}
