package replication_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/disk/disktest"
	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/watchdog"
)

// trio is an armed cluster of three, whose third is a witness or a standby.
func trio(t *testing.T, witness bool, test func(t *testing.T, r *rig, c *enginetest.Member)) {
	t.Helper()
	simulate(t, func(t *testing.T, r *rig) {
		t.Helper()
		var third enginetest.Database
		if !witness {
			third = enginetest.NewMemory()
		}
		c := r.Add(third)
		r.Patience = 2 * time.Minute
		r.Arm()
		test(t, r, c)
	})
}

func commit(t *testing.T, m *enginetest.Member, key int64) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return m.Database.Commit(ctx, enginetest.Rows{key: []byte("acknowledged")})
}

func requireHas(t *testing.T, m *enginetest.Member, key int64) {
	t.Helper()
	m.CatchUp()
	rows, err := m.Database.Rows(t.Context())
	require.NoError(t, err)
	require.Equal(t, "acknowledged", string(rows[key]))
}

func memory(m *enginetest.Member) *enginetest.Memory {
	db, _ := m.Database.(*enginetest.Memory)
	return db
}

func TestAQuietClusterHasNoEvents(t *testing.T) {
	trio(t, false, func(t *testing.T, r *rig, c *enginetest.Member) {
		r.after(2 * time.Minute)
		require.Empty(t, r.reconnects())
		require.EqualValues(t, 1, c.Status().Epoch)
		require.True(t, r.A.Status().Writable)
		require.LessOrEqual(t, r.A.Status().Standbys[0].Heartbeats, int64(125))
	})
}

func TestFailoverIsNotArmedWithTwoVoters(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.A.Options.AutoFailover, r.B.Options.Voter = true, true
		r.A.Start()
		require.False(t, r.A.Until(func(s replication.Status) bool { return s.Ready }).Writable, "a lone node draws clients")
		r.B.Start()
		r.after(time.Minute)
		require.True(t, r.A.Status().Writable)
		require.Equal(t, replication.FailoverStatus{Detail: "not armed: 2 of 3 voters have joined"}, r.A.Status().Failover)
		r.A.Stop()
		require.Equal(t, ha.RoleStandby, r.after(time.Minute).Role)
	})
}

func TestAStandbyTakesOverATimeoutAfterThePrimaryStops(t *testing.T) {
	trio(t, false, func(t *testing.T, r *rig, c *enginetest.Member) {
		require.NoError(t, commit(t, r.A, -1))
		r.after(time.Second / 2)
		r.A.Stop()
		require.Equal(t, ha.RoleElecting, r.after(4*time.Second).Role, "a close shortened the promise")
		r.after(2 * time.Second)
		require.NotEqual(t, r.B.Status().Writable, c.Status().Writable)

		next, sent := r.Writable(), r.Network.Sent()
		require.NoError(t, commit(t, next, -2))
		r.A.Start()
		for _, m := range r.Members {
			requireHas(t, m, -1)
			requireHas(t, m, -2)
			require.EqualValues(t, 2, m.Status().Epoch)
		}
		require.Less(t, r.Network.Sent()-sent, int64(dbSize/4), "a standby took a new copy")
	})
}

func TestAPrimaryThatIsRestartedQuicklyKeepsItsRole(t *testing.T) {
	trio(t, false, func(t *testing.T, r *rig, _ *enginetest.Member) {
		r.A.Stop()
		r.after(time.Second)
		r.A.Start()
		require.Equal(t, ha.RoleStandby, r.after(time.Minute).Role)
		require.EqualValues(t, 1, r.A.Status().Epoch)
		require.NoError(t, commit(t, r.A, -1))
	})
}

func TestTheWinnerFetchesWhatOnlyTheWitnessHas(t *testing.T) {
	trio(t, true, func(t *testing.T, r *rig, _ *enginetest.Member) {
		r.B.Stop()
		require.NoError(t, commit(t, r.A, -1))
		r.A.Stop()
		r.B.Start()
		requireHas(t, r.Writable(), -1)
	})
}

func TestAPrimaryAloneAcknowledgesNothingAndItsWritesAreSetAside(t *testing.T) {
	trio(t, false, func(t *testing.T, r *rig, c *enginetest.Member) {
		r.B.Stop()
		c.Stop()
		require.Error(t, commit(t, r.A, -1))
		require.Equal(t, replication.StateFenced, r.A.Status().State)
		r.A.Stop()
		r.B.Start()
		c.Start()
		next := r.Writable()
		// The same offset is reached with other contents.
		require.NoError(t, commit(t, next, -2))
		r.A.Start()
		requireHas(t, r.A, -2)
		r.after(time.Minute)
		require.Len(t, r.A.Status().SetAside, 1)
	})
}

func TestAPrimaryThatLostItsLeaseResumesIfNobodyTookOver(t *testing.T) {
	trio(t, false, func(t *testing.T, r *rig, c *enginetest.Member) {
		r.B.Stop()
		c.Stop()
		r.after(time.Minute)
		r.B.Start()
		require.Same(t, r.A, r.Writable())
		require.EqualValues(t, 1, r.A.Status().Epoch)
	})
}

func TestAPrimaryThatIsHeardAndHearsNothingIsReplaced(t *testing.T) {
	trio(t, false, func(t *testing.T, r *rig, _ *enginetest.Member) {
		r.Network.Block("b", "a")
		r.Network.Block("c", "a")
		r.Writable(r.A)
		require.False(t, r.A.Status().Writable)
	})
}

func TestOneStandbyThatIsCutOffCausesNoFailoverAndTakesItsVoteBack(t *testing.T) {
	trio(t, false, func(t *testing.T, r *rig, c *enginetest.Member) {
		r.Network.Block("a", "b")
		require.Equal(t, ha.RoleElecting, r.after(time.Minute).Role)
		require.NoError(t, commit(t, r.A, -1))
		r.Network.Heal()
		require.Equal(t, ha.RoleStandby, r.after(30*time.Second).Role)
		c.Stop()
		require.NoError(t, commit(t, r.A, -2))
		require.EqualValues(t, 1, r.after(time.Minute).Epoch)
	})
}

func TestAPrimaryWhoseDatabaseHangsResigns(t *testing.T) {
	trio(t, false, func(t *testing.T, r *rig, _ *enginetest.Member) {
		r.source.On(enginetest.StepPing, hang)
		require.NoError(t, commit(t, r.Writable(r.A), -1))
		requireHas(t, r.A, -1)
	})
}

func TestASecondFailureDuringPromotionConverges(t *testing.T) {
	for name, hook := range map[string]enginetest.Hook{
		"the winner stops":    hang,
		"its database breaks": func(context.Context, *watchdog.Work) error { return errors.New("broken") },
	} {
		t.Run(name, func(t *testing.T) {
			trio(t, false, func(t *testing.T, r *rig, c *enginetest.Member) {
				require.NoError(t, commit(t, r.A, -1))
				r.target.On(enginetest.StepPromote, hook)
				memory(c).On(enginetest.StepPromote, hook)
				r.A.Stop()
				winner, other := r.B, c
				if r.Until(func(s replication.Status) bool { return s.Epoch == 2 }).Primary != "b" {
					winner, other = c, r.B
				}
				r.after(time.Second)
				memory(other).On(enginetest.StepPromote, nil)
				if name == "the winner stops" {
					winner.Stop()
				}
				r.A.Start()
				require.NoError(t, commit(t, r.Writable(winner), -2))

				memory(winner).On(enginetest.StepPromote, nil)
				r.Start()
				for _, m := range r.Members {
					requireHas(t, m, -1)
					requireHas(t, m, -2)
				}
			})
		})
	}
}

func TestAPromotionThatHangsPassesTheRoleOn(t *testing.T) {
	trio(t, false, func(t *testing.T, r *rig, c *enginetest.Member) {
		r.target.On(enginetest.StepPromote, hang)
		r.Network.Block("a", "c")
		require.NoError(t, commit(t, r.A, -1)) // which puts b ahead
		r.A.Stop()
		require.Equal(t, "b", r.Until(func(s replication.Status) bool { return s.Epoch == 2 }).Primary)
		r.Network.Heal()
		r.A.Start()
		r.after(2 * time.Minute)
		requireHas(t, r.Writable(r.B), -1)
	})
}

func TestAStandbyOfAJournalThatWasLostNeverPassesForTheMostAdvanced(t *testing.T) {
	trio(t, false, func(t *testing.T, r *rig, c *enginetest.Member) {
		r.write(0, 1<<20)
		c.CatchUp()
		c.Stop()
		r.A.Stop()
		require.NoError(t, os.RemoveAll(r.A.Options.Dir+"/journal"))
		r.A.Start()
		r.Wait()
		require.NoError(t, commit(t, r.Writable(), -1))
		r.A.Stop()
		c.Start()
		requireHas(t, r.Writable(), -1)
	})
}

func TestAWitnessThatFellBehindFetchesWhatTheStandbyLacks(t *testing.T) {
	trio(t, true, func(t *testing.T, r *rig, c *enginetest.Member) {
		r.A.Stop()
		r.A.Options.JournalMaxSize = 256 << 10
		r.A.Start()
		r.Writable()
		c.Stop()
		for range 10 {
			r.write(0, 100<<10)
		}
		r.after(time.Second)
		r.B.Stop()
		acknowledged := make(chan error)
		go func() { acknowledged <- commit(t, r.A, -1) }()
		r.after(100 * time.Millisecond)
		c.Start()
		require.NoError(t, <-acknowledged)
		r.A.Stop()
		r.B.Start()
		requireHas(t, r.Writable(), -1)
	})
}

func TestAVoterWhoseDiskWasFullWhenFailoverWasArmedTakesItsSeatLater(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		d := r.disk(r.B)
		r.Patience = 2 * time.Minute
		r.A.Options.AutoFailover, r.B.Options.Voter, r.B.Options.AutoFailover = true, true, true
		r.Start()
		r.after(time.Minute)

		d.refused.Store(disktest.OpGrow)
		witness := r.Add(nil)
		witness.Options.Voter = true
		witness.Start()
		require.False(t, r.after(time.Minute).Failover.Armed)
		require.True(t, r.A.Status().Failover.Armed)

		d.refused.Store(disktest.Op(""))
		require.True(t, r.after(2*time.Second).Failover.Armed)
		r.A.Stop()
		require.Same(t, r.B, r.Writable())
	})
}
