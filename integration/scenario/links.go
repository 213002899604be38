package scenario

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/proxy"
	"github.com/replagent/replagent/replication"
)

func (e Engine) slowLinkTripsNoGuard(t *testing.T) {
	// The copy outlasts the default ping interval and several heartbeat timeouts.
	p := e.NewPair(t, 2<<20, harness.Options{})
	p.Link.Throttle(256_000 / 8)
	p.Link.Delay(300 * time.Millisecond)
	began := time.Now()
	p.Standby.Start()
	p.Standby.AwaitStatus("a cursor", func(s replication.Status) bool { return s.Copy.DoneBytes > 0 })
	p.App.Commit(5)

	p.Converge()
	t.Logf("%d bytes came in %s", p.Link.Downstream(), time.Since(began).Round(time.Second))
	p.requireReconnectsOnlyFor()
	require.Empty(t, p.Standby.Logged("primary lost"))
	p.requireOneCopy()
}

func (e Engine) blackHoleIsNoticedWithoutAClose(t *testing.T) {
	for cause, key := range map[replication.Cause]string{
		// copy_idle stays out of reach, so this shows the threshold narrowing after the copy.
		replication.CauseIdle:      "timeouts.idle",
		replication.CauseHeartbeat: "heartbeat.timeout",
	} {
		t.Run(string(cause), func(t *testing.T) {
			p := e.StartPair(t, Small, onlyGuards(key, "timeouts.handshake"))
			attempts, began := p.Link.Accepted(), time.Now()
			p.Link.SetMode(proxy.BlackHole)
			p.App.Commit(1)

			require.Equal(t, string(cause), p.Standby.AwaitLoggedAfter("reconnecting", began).Text("cause"))
			harness.Until(t, "a new attempt", func() bool { return p.Link.Accepted() > attempts })
			status := p.Standby.Status()
			require.False(t, status.Ready)
			require.NotEmpty(t, status.LastError)

			p.Link.SetMode(proxy.Forward)
			p.awaitArrival()
			require.Empty(t, p.Standby.AwaitReady().LastError)
			p.Converge()
			p.requireOneCopy()
		})
	}
}

func (e Engine) linkCutMoreOftenThanACopyTakes(t *testing.T) {
	const cuts = 8
	p := e.NewPair(t, medium, harness.Options{Settings: GuardsOutOfReach()})
	unbroken := p.unbrokenBytes()

	// The link never gets better, so only kept progress can end the copy.
	p.Link.Throttle(512 << 10)
	p.Link.CutEvery(unbroken/(cuts+1), math.MaxInt)
	p.Standby.Start()
	p.Converge()

	require.GreaterOrEqual(t, p.Link.Cuts(), cuts)
	p.requireOneCopy()
	// A cut costs a handshake and the frames in flight, which counts for more in so small a copy.
	p.requireResendAtMost(1.3, unbroken)
}
