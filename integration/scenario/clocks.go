package scenario

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/proxy"
	"github.com/replagent/replagent/replication"
)

const year = 365 * 24 * time.Hour

// newNamesAndFileTimesChangeNothing has both hosts renamed, and their clocks
// stepped, while their agents are down. A host's name is only the default of the name setting.
func (e Engine) newNamesAndFileTimesChangeNothing(t *testing.T) {
	p := e.NewPair(t, Small, harness.Options{Plain: true, Settings: harness.QuickReconnect()})
	p.Standby.Start()
	for _, step := range []time.Duration{year, -year} {
		p.Converge()
		for _, agent := range []*harness.Agent{p.Standby, p.Primary} {
			agent.Stop()
			agent.Options.Name += "-renamed"
			require.NoError(t, filepath.WalkDir(agent.DataDir, func(path string, _ fs.DirEntry, err error) error {
				if err != nil {
					return err
				}
				return os.Chtimes(path, time.Time{}, time.Now().Add(step))
			}))
			p.App.Commit(1)
			agent.Start()
		}
	}
	p.Converge()
	p.requireOneCopy()
	p.Standby.AwaitStatus("the primary's new name", func(s replication.Status) bool { return s.Primary == p.Primary.Options.Name })
	standbys := p.Primary.Status().Standbys
	require.Len(t, standbys, 1)
	require.Equal(t, p.Standby.Options.Name, standbys[0].Name)
}

func (e Engine) stepsOfTheClockChangeNothing(t *testing.T) {
	onlyOnDemand(t)
	opts := harness.Options{Settings: GuardsOutOfReach()}
	var standby harness.Options
	clocks := []harness.Clock{harness.NewClock(t, &opts), harness.NewClock(t, &standby)}
	p := e.NewPair(t, medium, opts)
	p.Standby.Options.Binary, p.Standby.Options.Env = standby.Binary, standby.Env
	steps := []time.Duration{year, -year, 0}

	// In the copy, the clocks jump against each other after every few chunks.
	var turns atomic.Int64
	p.Link.Every(128<<10, 1000, func() {
		turn := turns.Add(1)
		clocks[turn%2].Set(steps[turn%3])
	})
	stop := p.App.Load()
	p.Standby.Start()
	p.Standby.CatchUp()
	p.Link.Every(0, 0, nil)
	stop()
	for _, step := range steps {
		for _, clock := range clocks {
			clock.Set(step)
			p.App.Commit(1)
			p.awaitArrival()
			require.Less(t, p.Standby.Status().LagSeconds, harness.Patience.Seconds())
		}
	}
	p.Converge()
	p.requireReconnectsOnlyFor()

	// A guard that was armed before a step back is not put off by it.
	p.Standby.Reload(onlyGuards("timeouts.idle", "timeouts.handshake"))
	p.Link.SetMode(proxy.BlackHole)
	clocks[1].Set(-year)
	fired, err := time.Parse(time.RFC3339, p.Standby.AwaitLogged("reconnecting", 1).Text("time"))
	require.NoError(t, err)
	require.Greater(t, time.Since(fired), year/2, "the agent's clock was not stepped")

	// What was stored under one time is read under another.
	p.Link.SetMode(proxy.Forward)
	for i, agent := range []*harness.Agent{p.Primary, p.Standby} {
		agent.Kill()
		p.App.Commit(1)
		clocks[i].Set(-2 * year)
		agent.Start()
		p.Converge()
	}
	p.requireOneCopy()
}
