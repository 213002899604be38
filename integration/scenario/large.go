package scenario

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
)

// Every run of a large copy has the same number of transactions, so that a
// run which takes longer does not also have more to send.
const (
	loadDuringCopy = 200
	loadWhileDown  = 20
	// bestCompression keeps the load within the copy: no database of realistic
	// rows takes less of the wire than this fraction of its size.
	bestCompression = 6
)

func (e Engine) largeCopySendsLittleTwice(t *testing.T) {
	first := e.NewPair(t, e.LargeSize, harness.Options{Plain: true, Settings: GuardsOutOfReach()})

	// The unbroken run is outside the subtests, so that each can be run alone.
	first.copyUnderLoad(e.LargeSize, func() { first.App.Commit(loadWhileDown) })
	first.requireReconnectsOnlyFor()
	first.Standby.Stop()
	unbroken := first.Link.Bytes()

	t.Run("TenCuts", func(t *testing.T) {
		const cuts = 10
		p := first.Another(t, "cut")
		ScaleDown(p.Link, unbroken)
		p.Link.CutEvery(unbroken/(cuts+2), cuts)
		p.copyUnderLoad(e.LargeSize, func() { p.App.Commit(loadWhileDown) })
		require.Equal(t, cuts, p.Link.Cuts())
		require.NotEmpty(t, p.Standby.Logged("copy resumed"))
		p.requireResendAtMost(e.MaxResend, unbroken)
	})
	t.Run("StandbyKilled", func(t *testing.T) {
		p := first.Another(t, "killed")
		p.copyThroughKill(p.Standby, unbroken)
	})
	t.Run("PrimaryKilled", func(t *testing.T) {
		p := first.Another(t, "bereft")
		p.copyThroughKill(p.Primary, unbroken)
	})
}

func (p *Pair) copyThroughKill(victim *harness.Agent, unbroken int64) {
	uncommitted := unbroken / 50
	awaitHold := HoldAfter(p.t, p.Link, unbroken/2-uncommitted)
	p.copyUnderLoad(p.engine.LargeSize, func() {
		awaitHold()
		LetCursorCatchUp(p.t, p.Standby)
		p.killAfter(uncommitted, victim)
		p.App.Commit(loadWhileDown)
		victim.Start()
	})
	require.NotEmpty(p.t, p.Standby.Logged("copy resumed"))
	p.requireResendAtMost(p.engine.MaxResend, unbroken)
}

// killAfter lets a held link go on, and sends SIGKILL when so many more bytes have gone downstream.
func (p *Pair) killAfter(bytes int64, victims ...*harness.Agent) {
	p.t.Helper()
	var processes []*harness.Process
	for _, victim := range victims {
		processes = append(processes, victim.Process)
	}
	p.Link.Every(bytes, 1, func() {
		for _, process := range processes {
			process.Kill()
		}
	})
	p.Link.HoldDownstream(false)
	for _, victim := range victims {
		require.Equal(p.t, -1, victim.Wait().Code, "%s ends by the signal", victim.Options.Name)
	}
}

// copyUnderLoad runs a whole copy, with writes paced by its progress, and
// calls meanwhile once it has started.
func (p *Pair) copyUnderLoad(size int64, meanwhile func()) {
	before := p.App.Last()
	var issued int64
	stop := p.App.loadWhile(func() bool {
		due := min(loadDuringCopy, loadDuringCopy*p.Link.Downstream()*bestCompression/size)
		if issued >= due {
			return false
		}
		issued++
		return true
	})
	p.Standby.Start()
	meanwhile()
	p.Standby.AwaitLogged("copy finished", 1)
	stop()
	require.Positive(p.t, issued, "transactions during the copy")
	p.App.Commit(before + loadDuringCopy + loadWhileDown - p.App.Last())
	p.Converge()
	p.requireOneCopy()
}
