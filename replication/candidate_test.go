package replication_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/watchdog"
)

func TestAStandbyThatCannotCatchUpWithTheWitnessIsNotChosen(t *testing.T) {
	for how, away := range map[string]func(*enginetest.Member){"stopped": (*enginetest.Member).Stop, "cut off": (*enginetest.Member).Isolate} {
		t.Run(how, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				witness := r.Add(nil)
				witness.Options.JournalMaxSize, r.source.Lazy, r.Patience = 256<<10, true, 2*time.Minute
				r.Arm()
				away(r.B)
				for range 10 {
					r.write(0, 100<<10)
					time.Sleep(time.Second)
				}
				once(r.source, enginetest.StepCapture, hang)
				require.NoError(t, commit(t, r.A, -1)) // were it deposed, a commit that it has not captured would bar it from leading
				r.after(0)
				r.A.Stop()
				r.Network.Heal()
				if !r.B.Running() {
					r.B.Start()
				}
				status := r.after(time.Minute)
				require.EqualValues(t, 1, status.Epoch)
				require.Contains(t, status.LastError, "cannot take over: fetch the journal from c: the journal has moved on")

				r.A.Start()
				require.Same(t, r.A, r.Writable())
				requireHas(t, r.B, -1)
				require.Empty(t, r.after(time.Second).LastError)
			})
		})
	}
}

func TestAWinnerFetchesFromAnEqualOfAVoterThatHasDied(t *testing.T) {
	trio(t, true, func(t *testing.T, r *rig, _ *enginetest.Member) {
		r.B.Stop()
		require.NoError(t, commit(t, r.A, -1))
		r.source.On(enginetest.StepPing, hang)
		r.after(20 * time.Second) // it has resigned
		r.A.Stop()
		r.B.Start()
		requireHas(t, r.Writable(), -1)
		require.EqualValues(t, 2, r.B.Status().Epoch)
	})
}

// resignAhead stops a primary whose vote is committed, and which alone has the row -2.
func resignAhead(t *testing.T, r *rig, c *enginetest.Member) {
	t.Helper()
	require.NoError(t, commit(t, r.A, -1))
	r.B.Stop()
	c.Stop()
	r.source.On(enginetest.StepPing, hang)
	require.Error(t, commit(t, r.A, -2))
	r.B.Start()
	c.Start()
	require.True(t, r.after(4 * time.Second).Members[0].Suspecting)
	r.A.Stop()
}

func TestAMajorityGoesOnWithoutTheMostAdvancedVoterIfThatHasDied(t *testing.T) {
	trio(t, false, func(t *testing.T, r *rig, c *enginetest.Member) {
		resignAhead(t, r, c)
		winner := r.Writable()
		requireHas(t, winner, -1)
		require.EqualValues(t, 2, winner.Status().Epoch)
	})
}

func TestTheMostAdvancedVoterHasATimeoutInWhichToAnswer(t *testing.T) {
	trio(t, false, func(t *testing.T, r *rig, c *enginetest.Member) {
		resignAhead(t, r, c)
		require.Contains(t, r.after(4*time.Second).LastError, "fetch the journal from a")
		r.A.Start()
		requireHas(t, r.Writable(r.A), -2)
	})
}

func TestAWinnerLearnsWhatTheVoterThatItFetchedFromHolds(t *testing.T) {
	trio(t, false, func(t *testing.T, r *rig, c *enginetest.Member) {
		r.B.Stop()
		memory(c).On(enginetest.StepApply, func(context.Context, *watchdog.Work) error { return errInjected })
		require.NoError(t, commit(t, r.A, -1))
		r.A.Stop()
		dial := r.B.Options.Dial
		r.B.Options.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if r.B.Status().Epoch == 2 {
				_ = sleep(ctx, time.Second) // c reports first
			}
			return dial(ctx, network, address)
		}
		r.B.Start()
		require.Same(t, r.B, r.Writable())
		memory(c).On(enginetest.StepApply, nil)
		require.NoError(t, r.B.WaitStandbys(r.bounded(), 1))
	})
}

// pingingConn is a dialer's plain WebSocket that loses each message after its proof.
type pingingConn struct {
	net.Conn
	proved bool
}

func (c *pingingConn) Write(p []byte) (int, error) {
	const finalBinary = 0x82
	if p[0] == finalBinary {
		if c.proved {
			return len(p), nil
		}
		c.proved = true
	}
	return c.Conn.Write(p)
}

func TestAFetchThatStandsStillWhilePingsFlowIsTriedAgain(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		witness, dial := r.Add(nil), r.B.Options.Dial
		witness.Options.Advertise, witness.Options.TLS, r.Patience = plainURL("c"), nil, 5*time.Minute
		r.Arm()
		r.B.Stop()
		require.NoError(t, commit(t, r.A, -1))
		r.A.Stop()

		mended := time.Now().Add(time.Minute)
		r.B.Options.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err == nil && r.B.Status().Epoch == 2 && time.Now().Before(mended) {
				conn = &pingingConn{Conn: conn}
			}
			return conn, err
		}
		r.B.Start()
		require.Equal(t, replication.StatePromoting, r.after(time.Minute).State)
		requireHas(t, r.Writable(), -1)
	})
}
