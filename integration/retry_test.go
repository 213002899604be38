package integration

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/proxy"
	"github.com/replagent/replagent/integration/scenario"
	"github.com/replagent/replagent/replication"
)

// malformedHost fails in the resolver without a query leaving the machine.
const malformedHost = "no..such.invalid"

func TestBadCertificateIsRetriedUntilMended(t *testing.T) {
	t.Parallel()
	p := sqliteEngine().NewPair(t, scenario.Small, harness.Options{Settings: harness.QuickReconnect()})
	impostor, _, traffic := startTLSProxy(t, p.Primary.Addr)
	p.Link.Retarget(impostor)
	p.Standby.Start()
	awaitRetries(t, p, "certificate")
	require.Empty(t, traffic.String(), "the standby spoke to a server that it could not verify")

	p.Link.Retarget(p.Primary.Addr)
	p.Converge()
	require.Empty(t, p.Standby.AwaitReady().LastError)
}

func TestUnknownAuthorityIsRetriedUntilAReloadTrustsIt(t *testing.T) {
	t.Parallel()
	p := sqliteEngine().NewPair(t, scenario.Small, harness.Options{
		Settings: harness.QuickReconnect().With(harness.Settings{"tls.mode": "proxy"}),
	})
	addr, caFile, _ := startTLSProxy(t, p.Primary.Addr)
	p.Link.Retarget(addr)
	p.Standby.Start()
	awaitRetries(t, p, "certificate")

	p.Standby.Reload(harness.Settings{"tls.ca_file": strconv.Quote(caFile)})
	p.Converge()
}

func TestFailedLookupIsRetriedAndTheNextURLUsed(t *testing.T) {
	t.Parallel()
	p := sqliteEngine().NewPair(t, scenario.Small, harness.Options{Settings: harness.QuickReconnect()})
	p.Link.SetMode(proxy.Drop)
	p.Standby.Options.Env = []string{"GODEBUG=netdns=go", "NO_PROXY=*", "no_proxy=*"}
	p.Standby.Options.Settings = p.Standby.Options.Settings.With(harness.Settings{
		"follow": `["wss://` + malformedHost + `:7400", "wss://` + p.Link.Addr() + `"]`,
	})
	p.Standby.Start()
	harness.Until(t, "several rounds of both URLs", func() bool { return p.Link.Accepted() >= 5 })
	p.Standby.AwaitStatus("an error that names the host", func(s replication.Status) bool {
		return strings.Contains(s.LastError, malformedHost)
	})

	p.Link.SetMode(proxy.Forward)
	p.Converge()
}
