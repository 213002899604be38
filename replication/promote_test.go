package replication_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/watchdog"
)

func TestASwitchoverMovesEveryStandbyAtOnce(t *testing.T) {
	for _, armed := range []bool{false, true} {
		simulate(t, func(t *testing.T, r *rig) {
			c := r.Add(enginetest.NewMemory())
			if r.Patience = time.Minute; armed {
				r.Arm()
			}
			r.Start()
			c.CatchUp()
			r.after(100 * time.Millisecond)
			require.NoError(t, commit(t, r.A, -1))
			began := time.Now()
			promotion, err := r.B.Promote(r.bounded(), true)
			require.NoError(t, err)
			require.False(t, promotion.Forced, "force was used on a primary that answers")
			require.NoError(t, commit(t, r.B, -2))
			require.Less(t, time.Since(began), 500*time.Millisecond)
			requireHas(t, c, -2)
			requireHas(t, r.A, -2)

			// Stored state decides, though the settings say the opposite.
			r.A.Stop()
			r.B.Stop()
			r.Start()
			require.Same(t, r.B, r.Writable())
		})
	}
}

func TestAHandoverThatCannotFinishLeavesThePrimaryOpen(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Start()
		r.Wait()
		r.after(time.Second)
		// The last commit before the fence cannot be applied.
		once(r.source, enginetest.StepFence, func(context.Context, *watchdog.Work) error {
			r.target.On(enginetest.StepApply, hang)
			return commit(t, r.A, -1)
		})
		_, err := r.B.Promote(r.bounded(), false)
		require.ErrorContains(t, err, "still takes writes")
		require.Same(t, r.A, r.Writable())
		r.target.On(enginetest.StepApply, nil)
		require.NoError(t, commit(t, r.A, -2))
		requireHas(t, r.B, -2)
	})
}

func TestForceNeedsNoQuorumAndTheOthersRejoin(t *testing.T) {
	trio(t, true, func(t *testing.T, r *rig, c *enginetest.Member) {
		r.A.Stop()
		c.Stop()
		r.after(time.Minute)
		_, err := r.B.Promote(r.bounded(), false)
		require.ErrorContains(t, err, "give --force")
		promotion, err := r.B.Promote(r.bounded(), true)
		require.NoError(t, err)
		require.True(t, promotion.Forced)
		require.InDelta(t, 60, promotion.SilentSeconds, 2)
		require.NoError(t, commit(t, r.B, -1))

		r.Start()
		requireHas(t, r.A, -1)
		r.Until(func(s replication.Status) bool { return s.Failover.Armed })
	})
}
