package replication_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/disk/disktest"
	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/replication/verify"
	"github.com/replagent/replagent/watchdog"
)

func TestVerifyNamesEachKindOfDifferenceAndRepairMendsIt(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Start()
		r.Wait()
		r.target.Damage(enginetest.Rows{3: nil, 12: []byte("other"), 900: []byte("new")})
		want := []verify.Difference{{Subject: "rows", Kind: verify.Changed, Keys: []verify.Key{
			{Key: "3", Kind: verify.Missing}, {Key: "12", Kind: verify.Changed}, {Key: "900", Kind: verify.Extra},
		}}}
		report, err := r.B.Verify(t.Context())
		require.NoError(t, err)
		require.False(t, report.Equal)
		require.Equal(t, want, report.Differences)

		report, err = r.B.Repair(t.Context())
		require.NoError(t, err)
		require.True(t, report.Equal)
		require.Equal(t, want, report.Repaired)
		r.requireEqual()
	})
}

func TestVerifyBoundsWhatItNames(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Start()
		r.Wait()
		for _, n := range []int64{2000, verify.MaxItems + 1} {
			extra := enginetest.Rows{}
			for key := range n {
				extra[rowCount+key] = []byte{1}
			}
			r.target.Damage(extra)
			report, err := r.B.Verify(t.Context())
			require.NoError(t, err)
			require.False(t, report.Equal)
			require.True(t, report.Differences[0].More)
			require.LessOrEqual(t, len(report.Differences[0].Keys), 1000)
		}
	})
}

func TestRepairGetsPastWhatCannotBeApplied(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Start()
		r.Wait()
		r.target.On(enginetest.StepApply, func(context.Context, *watchdog.Work) error { return errors.New("duplicate key") })
		r.write(0, 10)
		_, err := r.B.Verify(t.Context())
		require.ErrorContains(t, err, "duplicate key")

		report, err := r.B.Repair(t.Context())
		require.NoError(t, err)
		require.True(t, report.Equal)
		r.requireEqual()
	})
}

func TestAComparisonThatHangsLetsTheReplicaGoOn(t *testing.T) {
	for _, side := range []string{"primary", "standby"} {
		t.Run(side, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				r.Start()
				r.Wait()
				once(map[string]*enginetest.Memory{"primary": r.source, "standby": r.target}[side], enginetest.StepFreeze, hang)
				began := time.Now()
				_, err := r.B.Verify(t.Context())
				require.ErrorContains(t, err, "did not meet at one position")
				require.Equal(t, time.Minute, time.Since(began).Round(time.Second))
				r.write(0, 10)
				r.requireEqual()
				require.Empty(t, r.reconnects())
			})
		})
	}
}

func TestAComparisonThatStallsOnThePrimaryIsGivenUp(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.B.Options.Tuning.CopyStall = 10 * time.Second
		r.Start()
		once(r.source, enginetest.StepFreeze, hang)
		_, err := r.B.Verify(t.Context())
		require.ErrorContains(t, err, "the primary did not answer for 10s")
	})
}

func TestAComparisonEndsWithTheWorkThatHeldTheReplica(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.B.Options.Tuning.CopyStall, r.B.Options.Tuning.StreamStall = 10*time.Second, 10*time.Second
		r.Start()
		r.Wait()
		once(r.target, enginetest.StepFreeze, hang)
		began := time.Now()
		_, err := r.B.Verify(t.Context())
		require.ErrorContains(t, err, "stood still for 10s")
		require.Less(t, time.Since(began), 15*time.Second)
	})
}

func TestTheTwoSidesMeetFurtherOnThanTheJournalHolds(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.B.Options.JournalMaxSize = 256 << 10
		r.Start()
		r.Wait()
		once(r.source, enginetest.StepFreeze, func(ctx context.Context, _ *watchdog.Work) error {
			for range 10 {
				r.write(0, 100<<10)
				_ = sleep(ctx, time.Second/10) // so that each is a commit of the journal's
			}
			return nil
		})
		report, err := r.B.Verify(t.Context())
		require.NoError(t, err)
		require.True(t, report.Equal)
	})
}

func TestAResyncDoesNotWaitForAComparison(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		d := r.disk(r.A)
		r.source.Lazy = true
		r.Start()
		r.Wait()
		once(r.source, enginetest.StepFreeze, func(ctx context.Context, _ *watchdog.Work) error {
			d.refused.Store(disktest.OpSync) // the primary begins a new journal
			defer d.refused.Store(disktest.Op(""))
			r.write(0, 10)
			return sleep(ctx, time.Second)
		})
		began := time.Now()
		_, err := r.B.Verify(t.Context())
		require.ErrorContains(t, err, "needs a resync")
		r.requireEqual()
		require.Less(t, time.Since(began), 15*time.Second)
	})
}
