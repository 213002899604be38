package replication_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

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
