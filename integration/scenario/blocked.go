package scenario

import (
	"fmt"
	"strings"
	"testing"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/replication"
)

// smallJournal is how much a blocked standby takes in before it stops reading.
const smallJournal = 16 << 10

// startBlocked returns a pair whose standby cannot write to its database, says
// so, and has paused its link with changes still on their way.
// The guards of the given settings come within reach only after the copy.
func (e Engine) startBlocked(t *testing.T, primary, standby harness.Settings) (p *Pair, stopLoad, release func()) {
	p = e.NewPair(t, Small, harness.Options{Settings: GuardsOutOfReach()})
	p.Standby.Options.Settings = GuardsOutOfReach().With(harness.Settings{"journal.max_size": fmt.Sprintf("%dKiB", smallJournal>>10)})
	p.Standby.Start()
	p.Converge()
	p.Primary.Retune(primary)
	p.Standby.Retune(standby)

	release = p.Replica.Block()
	stopLoad = p.App.Load()
	p.Standby.AwaitStatus("the name of a lock, and a backlog", func(s replication.Status) bool {
		return strings.Contains(s.WaitingOn, "lock") && s.LagBytes > 3*smallJournal
	})
	return p, stopLoad, release
}

func (e Engine) blockedDatabaseIsNotBlamedOnThePeer(t *testing.T) {
	// On the primary, the stall settings would time only its own database.
	links := []string{"timeouts.idle", "timeouts.copy_idle", "heartbeat.timeout"}
	p, stopLoad, release := e.startBlocked(t, onlyGuards(links...), onlyGuards(append(links, "timeouts.copy_stall", "timeouts.stream_stall")...))

	harness.Throughout(t, 3*threshold, func() { p.requireReconnectsOnlyFor() })
	p.Primary.AwaitStatus("the standby's lock", func(s replication.Status) bool {
		return len(s.Standbys) == 1 && strings.Contains(s.Standbys[0].WaitingOn, "lock")
	})

	stopLoad()
	release()
	p.Converge()
	p.requireReconnectsOnlyFor()
	p.Standby.AwaitStatus("no lock", func(s replication.Status) bool { return s.WaitingOn == "" })
}

func (e Engine) primaryKilledWhileStandbyIsBlocked(t *testing.T) {
	p, stopLoad, release := e.startBlocked(t, nil, nil)

	p.Primary.Kill()
	p.Standby.AwaitLogged("primary lost", 1)
	p.Standby.AwaitStatus("unreadiness", func(s replication.Status) bool { return !s.Ready })

	p.Primary.Start()
	p.Primary.AwaitReady()
	stopLoad()
	release()
	p.Converge()
	p.requireOneCopy()
}
