package scenario

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
)

func (e Engine) lastCommitArrivesUnprompted(t *testing.T) {
	// With no heartbeat or ping to wake a sender, an overlooked commit stays behind.
	p := e.StartPair(t, Small, GuardsOutOfReach().With(harness.Settings{
		"timeouts.ping_interval": "10m", "heartbeat.interval": "10m",
	}))

	// The gaps sweep the moment at which the sender goes idle after the first commit.
	gaps := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		p.App.Commit(1)
		time.Sleep(time.Duration(gaps.Int64N(int64(5 * time.Millisecond))))
		p.App.Commit(1)
		p.awaitArrival()
	}

	for _, victim := range []*harness.Agent{p.Primary, p.Standby} {
		p.App.Commit(1)
		victim.Kill()
		p.App.Commit(1)
		victim.Start()
		p.awaitArrival()
	}
	p.requireEqual()
}

func (e Engine) restartSendsOnlyWhatChanged(t *testing.T) {
	p := e.StartPair(t, 2*medium, harness.QuickReconnect())
	p.Converge()
	whole := p.Link.Bytes()

	for _, restart := range []struct {
		name  string
		agent *harness.Agent
		end   func(*harness.Agent)
	}{
		{"SIGTERM of the primary", p.Primary, (*harness.Agent).Stop},
		{"SIGKILL of the primary", p.Primary, func(a *harness.Agent) { a.Kill() }},
		{"SIGTERM of the standby", p.Standby, (*harness.Agent).Stop},
		{"SIGKILL of the standby", p.Standby, func(a *harness.Agent) { a.Kill() }},
	} {
		before := p.Link.Bytes()
		restart.end(restart.agent)
		p.App.Commit(5)
		restart.agent.Start()
		p.Converge()

		sent := p.Link.Bytes() - before
		t.Logf("%s: %d bytes, against %d for the copy", restart.name, sent, whole)
		require.Less(t, sent, whole/20, restart.name)
		p.requireOneCopy()
	}
}

func (e Engine) restartsInMidCopyConverge(t *testing.T) {
	p := e.NewPair(t, medium, harness.Options{Settings: GuardsOutOfReach()})
	step := p.unbrokenBytes() / 6
	p.Link.Throttle(1 << 20)
	// The link is held between the kills, so that the copy cannot end while the test is slow.
	p.Link.HoldDownstream(true)
	p.Standby.Start()

	for _, victims := range [][]*harness.Agent{{p.Primary}, {p.Standby}, {p.Standby, p.Primary}} {
		p.App.Commit(5)
		p.killAfter(step, victims...)
		p.Link.HoldDownstream(true)
		require.Empty(t, p.Standby.Logged("copy finished"))
		p.App.Commit(5)
		for _, victim := range victims {
			victim.Start()
		}
	}
	p.Link.HoldDownstream(false)
	p.Link.Throttle(0)
	p.Converge()

	stop := p.App.Load()
	p.App.Commit(5)
	p.Primary.Kill()
	p.Standby.Kill()
	p.Standby.Start()
	p.Primary.Start()
	p.Standby.CatchUp()
	stop()
	p.Converge()
}
