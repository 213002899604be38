package scenario

import (
	"testing"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/replication"
)

// startBlocked returns a pair whose standby cannot write to its database and
// says so, with changes still on their way.
func (e Engine) startBlocked(t *testing.T, settings harness.Settings) (p *Pair, stopLoad, release func()) {
	p = e.StartPair(t, Small, settings)
	release = p.Replica.Block()
	stopLoad = p.App.Load()
	p.Standby.AwaitStatus("the name of a lock", func(s replication.Status) bool { return s.WaitingOn != "" })
	return p, stopLoad, release
}

func (e Engine) blockedDatabaseIsNotBlamedOnThePeer(t *testing.T) {
	p, stopLoad, release := e.startBlocked(t, onlyGuards(
		"timeouts.idle", "timeouts.copy_idle", "timeouts.copy_stall", "timeouts.stream_stall", "heartbeat.timeout"))

	harness.Throughout(t, 3*threshold, func() { p.requireReconnectsOnlyFor() })
	p.Standby.AwaitStatus("a lock and lag", func(s replication.Status) bool { return s.WaitingOn != "" && s.LagBytes > 0 })
	p.Primary.AwaitStatus("the standby's lock", func(s replication.Status) bool {
		return len(s.Standbys) == 1 && s.Standbys[0].WaitingOn != ""
	})

	stopLoad()
	release()
	p.Converge()
	p.requireReconnectsOnlyFor()
	p.Standby.AwaitStatus("no lock", func(s replication.Status) bool { return s.WaitingOn == "" })
}

func (e Engine) primaryKilledWhileStandbyIsBlocked(t *testing.T) {
	p, stopLoad, release := e.startBlocked(t, guardsOutOfReach())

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
