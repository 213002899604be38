package scenario

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/testrun"
)

// onlyOnDemand skips a scenario that takes minutes.
func onlyOnDemand(t *testing.T) {
	t.Helper()
	if !testrun.Long() {
		t.Skip("`make test-long` runs this")
	}
}

func (e Engine) hugeTransactionArrivesInBoundedMemory(t *testing.T) {
	onlyOnDemand(t)
	const size = 2e9
	p := e.NewPair(t, Small, harness.Options{Plain: true})
	p.Standby.Start()
	p.Converge()

	p.Source.Bulk(size)
	// So much data can outlast one wait on a busy machine.
	const waits = 10
	for range waits {
		if p.Standby.Run("wait", "--timeout", harness.Patience.String()).Code == 0 {
			break
		}
	}
	p.Converge()

	p.requireOneCopy()
	for _, agent := range []*harness.Agent{p.Primary, p.Standby} {
		t.Logf("%s peaked at %d MB", agent.Options.Name, agent.PeakMemory()/1e6)
		require.Less(t, agent.PeakMemory(), int64(size/8))
	}
}
