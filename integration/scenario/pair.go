package scenario

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/proxy"
	"github.com/replagent/replagent/replication"
)

// Sizes to fill a database to.
const (
	// Small is for a test in which the copy does not matter.
	Small = 200 << 10
	// medium makes a copy of over a hundred chunks.
	medium = 8 << 20
)

// Pair is a primary with its application, and a standby that reaches it
// through a proxy.
type Pair struct {
	Source, Replica  Database
	App              *Application
	Primary, Standby *harness.Agent
	Link             *proxy.Proxy

	t      harness.T
	engine Engine
}

// NewPair fills a database and starts its primary with opts. The standby has
// the same settings, and is not started yet.
func (e Engine) NewPair(t harness.T, size int64, opts harness.Options) *Pair {
	t.Helper()
	source := e.New(t)
	source.Fill(size)
	opts.DB = source.Address()
	first := Pair{engine: e, Source: source, App: NewApplication(t, source), Primary: harness.StartPrimary(t, opts)}
	return first.Another(t, "standby")
}

// StartPair is NewPair, with the standby started and caught up.
func (e Engine) StartPair(t harness.T, size int64, settings harness.Settings) *Pair {
	t.Helper()
	p := e.NewPair(t, size, harness.Options{Settings: settings})
	p.Standby.Start()
	p.Standby.CatchUp()
	p.Standby.AwaitReady()
	return p
}

// Another returns the same primary with a new standby, not started, and a new
// link, both of which end with t.
func (p *Pair) Another(t harness.T, name string) *Pair {
	t.Helper()
	next := *p
	next.t, next.Replica, next.Link = t, p.engine.New(t), proxy.Start(t, p.Primary.Addr)
	next.Standby = harness.NewStandby(t, p.Primary, harness.Options{
		Name: name, DB: next.Replica.Address(), Via: next.Link.Addr(),
		Settings: p.Primary.Options.Settings, Plain: p.Primary.Options.Plain,
	})
	return &next
}

// Converge commits once more, and requires that wait then leaves the replica
// equal to the source. No load may be running.
func (p *Pair) Converge() {
	p.t.Helper()
	last := p.App.Commit(1)
	p.Standby.CatchUp()
	written, err := p.Replica.Written(p.t.Context())
	require.NoError(p.t, err)
	require.Equal(p.t, last, written, "the newest transaction on the standby after wait")
	p.requireEqual()
}

func (p *Pair) requireEqual() {
	p.t.Helper()
	require.Equal(p.t, p.Source.Fingerprint(), p.Replica.Fingerprint(), "the replica differs")
}

// awaitArrival waits for the newest transaction without the wait command,
// which prods the primary and so would hide a commit that it had overlooked.
func (p *Pair) awaitArrival() {
	p.t.Helper()
	last := p.App.Last()
	harness.Until(p.t, "the newest transaction to arrive", func() bool {
		written, err := p.Replica.Written(p.t.Context())
		require.NoError(p.t, err)
		return written == last
	})
}

// requireReconnectsOnlyFor requires that no other cause has ended a session.
func (p *Pair) requireReconnectsOnlyFor(allowed ...replication.Cause) map[replication.Cause]int {
	p.t.Helper()
	counts := p.Standby.Status().Reconnects
	for _, cause := range replication.Causes() {
		require.Contains(p.t, counts, cause)
		if !slices.Contains(allowed, cause) {
			require.Zero(p.t, counts[cause], "reconnects for the cause %s", cause)
		}
	}
	return counts
}

// requireOneCopy requires that the standby never started over.
func (p *Pair) requireOneCopy() {
	p.t.Helper()
	require.Len(p.t, p.Standby.Logged("copy started"), 1, "copies started")
}

// requireResendAtMost compares the bytes that the link has carried with those
// of an unbroken copy.
func (p *Pair) requireResendAtMost(limit float64, unbroken int64) {
	p.t.Helper()
	ratio := float64(p.Link.Bytes()) / float64(unbroken)
	p.t.Logf("the wire carried %d bytes, %.3f times the %d of an unbroken copy", p.Link.Bytes(), ratio, unbroken)
	require.LessOrEqual(p.t, ratio, limit)
}

// unbrokenBytes measures what a new standby takes to catch up.
func (p *Pair) unbrokenBytes() int64 {
	p.t.Helper()
	control := p.Another(p.t, "control")
	control.Standby.Options.Settings, control.Standby.Options.Plain = GuardsOutOfReach(), true
	control.Standby.Start()
	control.Standby.CatchUp()
	control.Standby.Stop()
	return control.Link.Bytes()
}
