package scenario

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
)

// RequireRefused starts an agent and requires that it exits with an error that says want.
func RequireRefused(t harness.T, agent *harness.Agent, want string) {
	t.Helper()
	agent.Start()
	result := agent.Wait()
	require.Contains(t, []int{1, 2}, result.Code)
	require.Contains(t, result.Stderr, want)
}

func (e Engine) foreignDatabaseNeedsOverwrite(t *testing.T) {
	p := e.NewPair(t, Small, harness.Options{})
	p.Replica.Fill(Small / 2)
	own := p.Replica.Fingerprint()

	RequireRefused(t, p.Standby, "--overwrite")
	require.Equal(t, own, p.Replica.Fingerprint())

	p.Standby.Options.Args = []string{"--overwrite"}
	p.Standby.Start()
	p.Converge()

	// A flag left in a unit file must not cost a copy at each start.
	p.Standby.Stop()
	p.Standby.Start()
	p.Converge()
	p.requireOneCopy()
}

func (e Engine) otherClusterIsRefused(t *testing.T) {
	p := e.StartPair(t, Small, nil)
	p.Converge()
	p.Standby.Stop()
	other := e.NewPair(t, Small, harness.Options{})

	// It has the other cluster's token, so only the identity of the data stands in the way.
	p.Link.Retarget(other.Primary.Addr)
	p.Standby.Options.Settings = harness.Settings{"token_file": strconv.Quote(other.Standby.TokenFile)}
	RequireRefused(t, p.Standby, "cluster")
	p.requireEqual()

	p.Link.Retarget(p.Primary.Addr)
	p.Standby.Options.Settings = nil
	p.Standby.Start()
	p.Converge()
	p.requireOneCopy()
}

func (e Engine) followingItselfIsRefused(t *testing.T) {
	p := e.StartPair(t, Small, nil)
	p.Standby.Stop()

	// Through the proxy, the addresses do not give it away.
	own := harness.ReserveAddr(t)
	p.Link.Retarget(own)
	p.Standby.Options.Settings = harness.Settings{"listen": own}
	RequireRefused(t, p.Standby, "this very node")
	p.requireEqual()
}

func (e Engine) secondAgentExitsAndNamesTheFirst(t *testing.T) {
	p := e.StartPair(t, Small, GuardsOutOfReach())
	unrelated := e.New(t)
	unrelated.Fill(Small)
	inDataDirOf := func(a *harness.Agent) harness.Settings { return harness.Settings{"data_dir": strconv.Quote(a.DataDir)} }

	for _, c := range []struct {
		name  string
		first *harness.Agent
		opts  harness.Options
	}{
		{"DatabaseOfPrimary", p.Primary, harness.Options{DB: p.Source.Address()}},
		{"DatabaseOfStandby", p.Standby, harness.Options{DB: p.Replica.Address()}},
		{"DataDirOfPrimary", p.Primary, harness.Options{DB: unrelated.Address(), Settings: inDataDirOf(p.Primary)}},
		{"DataDirOfStandby", p.Standby, harness.Options{DB: unrelated.Address(), Settings: inDataDirOf(p.Standby)}},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.opts.Name = "second"
			firstPID := strconv.Itoa(c.first.PID())
			RequireRefused(t, harness.NewPrimary(t, c.opts), firstPID)
			c.opts.Args = []string{"--overwrite"}
			RequireRefused(t, harness.NewStandby(t, p.Primary, c.opts), firstPID)
		})
	}

	p.Converge()
	p.requireReconnectsOnlyFor()
}
