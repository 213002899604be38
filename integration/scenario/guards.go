package scenario

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/replication"
)

const (
	// threshold is a guard's short setting. It is ten pings or heartbeats
	// long, so that a loaded machine does not look like a fault.
	threshold = 2 * time.Second
	// wedgeSpan is how long a fault is watched for a guard that must not fire.
	wedgeSpan = 2 * threshold
	// stallAfter puts a fault a good third into a medium copy.
	stallAfter = 48
)

// GuardsOutOfReach is settings under which no guard fires within a test.
func GuardsOutOfReach() harness.Settings {
	return harness.QuickReconnect().With(harness.Settings{
		"timeouts.ping_interval": "200ms", "heartbeat.interval": "200ms",
		"timeouts.idle": "1h", "timeouts.copy_idle": "1h", "timeouts.copy_stall": "1h",
		"timeouts.stream_stall": "1h", "timeouts.supervisor": "10h", "heartbeat.timeout": "1h",
	})
}

// onlyGuards is GuardsOutOfReach, but with the given settings at threshold.
func onlyGuards(keys ...string) harness.Settings {
	settings := GuardsOutOfReach()
	for _, key := range keys {
		settings[key] = threshold.String()
	}
	return settings
}

// stall is a fault in mid-copy, with the guard that is there for it.
type stall struct {
	fault string
	cause replication.Cause
	keys  []string
	// blind are the settings of guards that this fault keeps fed.
	blind []string
}

func stalls() []stall {
	idle := []string{"timeouts.idle", "timeouts.copy_idle"}
	heartbeat := []string{"heartbeat.timeout"}
	return []stall{
		{"copy-silence", replication.CauseIdle, idle, heartbeat},
		{"copy-stall", replication.CauseCopyStall, []string{"timeouts.copy_stall"}, append(heartbeat, idle...)},
		{"session-silence", replication.CauseHeartbeat, heartbeat, idle},
	}
}

// startStalled starts a copy with the standby's settings, and returns when it has run into the fault.
func (e Engine) startStalled(t *testing.T, fault string, settings harness.Settings) (p *Pair, struck time.Time) {
	p = e.NewPair(t, medium, harness.Options{Fault: fmt.Sprintf("%s:%d", fault, stallAfter), Settings: GuardsOutOfReach()})
	p.Standby.Options.Settings = settings
	p.Standby.Start()
	struck = p.Primary.AwaitLogged("test fault struck", 1).Time()
	p.Standby.AwaitStatus("a cursor near the fault", func(s replication.Status) bool {
		return s.Copy.DoneBytes >= stallAfter*copy.ChunkSize/2
	})
	return p, struck
}

func (e Engine) guardResumesStalledCopyAtCursor(t *testing.T) {
	for _, s := range stalls() {
		t.Run(string(s.cause), func(t *testing.T) {
			p, struck := e.startStalled(t, s.fault, onlyGuards(s.keys...))
			p.App.Commit(1)

			// A loaded machine may take longer than the threshold to begin a copy, so earlier reconnects don't count.
			ended := p.Standby.AwaitLoggedAfter("reconnecting", struck)
			require.Equal(t, string(s.cause), ended.Text("cause"))
			resumed := p.Standby.AwaitLoggedAfter("copy resumed", ended.Time())
			require.GreaterOrEqual(t, resumed.Int("done_bytes"), int64(stallAfter*copy.ChunkSize/2))
			p.Converge()

			require.Positive(t, p.requireReconnectsOnlyFor(s.cause)[s.cause])
			p.requireOneCopy()
			require.True(t, p.Primary.Running())
			// Starting over would take a third more.
			p.requireResendAtMost(e.MaxResend, p.unbrokenBytes())
		})
	}
}

// The controls show that it is the guard which ends each stall, and not the
// fault wearing off or a timer elsewhere.
func (e Engine) stalledCopyStaysWedgedWithoutItsGuard(t *testing.T) {
	for _, s := range stalls() {
		t.Run(string(s.cause), func(t *testing.T) {
			p, _ := e.startStalled(t, s.fault, GuardsOutOfReach())
			p.Primary.Retune(onlyGuards(s.blind...))
			p.Standby.Retune(onlyGuards(s.blind...))
			p.App.Commit(1)
			p.requireCopyWedged()
		})
	}
}

func (p *Pair) requireCopyWedged() {
	p.t.Helper()
	harness.Throughout(p.t, wedgeSpan, func() {
		status := p.Standby.Status()
		require.Equal(p.t, replication.StateCopying, status.State)
		require.False(p.t, status.Ready)
	})
	p.requireReconnectsOnlyFor()
}

func (e Engine) reloadRetunesArmedGuard(t *testing.T) {
	p, _ := e.startStalled(t, "copy-stall", GuardsOutOfReach())

	p.Standby.Reload(harness.Settings{"timeouts.copy_stall": threshold.String(), "timeouts.idle": "soon"})
	require.Contains(t, p.Standby.AwaitLogged("reload failed", 1).Text("error"), "timeouts.idle")
	p.requireCopyWedged()

	p.Standby.Reload(onlyGuards("timeouts.copy_stall"))
	p.Converge()
	require.Positive(t, p.requireReconnectsOnlyFor(replication.CauseCopyStall)[replication.CauseCopyStall])
	p.requireOneCopy()
}

func (e Engine) silenceAtCopyStartGetsTheWideThreshold(t *testing.T) {
	p := e.NewPair(t, Small, harness.Options{Fault: "copy-silence:0", Settings: onlyGuards("timeouts.idle")})
	p.Standby.Start()
	p.Primary.AwaitLogged("test fault struck", 1)
	p.Standby.AwaitStatus("a copy", func(s replication.Status) bool { return s.State == replication.StateCopying })
	p.requireCopyWedged()
}

// startStalledStream returns a caught-up pair whose next change is withheld.
func (e Engine) startStalledStream(t *testing.T, settings harness.Settings) *Pair {
	p := e.StartPair(t, Small, GuardsOutOfReach())
	p.Standby.Stop()
	p.Primary.Stop()
	p.Primary.Options.Settings, p.Standby.Options.Settings = settings, settings
	p.Primary.Options.Fault = "stream-stall:0"
	p.Primary.Start()
	p.Primary.AwaitReady()
	p.Standby.Start()
	p.App.Commit(1)
	return p
}

func (e Engine) guardResumesStalledStream(t *testing.T) {
	p := e.startStalledStream(t, onlyGuards("timeouts.stream_stall"))
	p.awaitArrival()
	require.Positive(t, p.requireReconnectsOnlyFor(replication.CauseStreamStall)[replication.CauseStreamStall])
	p.Converge()
	p.requireOneCopy()
}

func (e Engine) stalledStreamStaysWedgedWithoutItsGuard(t *testing.T) {
	p := e.startStalledStream(t, onlyGuards("timeouts.idle", "timeouts.copy_stall", "heartbeat.timeout"))
	p.Standby.AwaitStatus("lag", func(s replication.Status) bool { return s.LagBytes > 0 })

	require.Equal(t, 1, p.Standby.Run("wait", "--timeout", wedgeSpan.String()).Code)
	written, err := p.Replica.Written(t.Context())
	require.NoError(t, err)
	require.Zero(t, written)
	require.Positive(t, p.Standby.Status().LagSeconds)
	p.requireReconnectsOnlyFor()
}
