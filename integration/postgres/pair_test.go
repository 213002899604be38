package postgres_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/postgres"
	"github.com/replagent/replagent/integration/proxy"
	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/replication"
)

// pair is a primary and a standby with their databases and the link between them.
type pair struct {
	t              *testing.T
	source, target pgtest.Database
	// primaryOptions and standbyOptions may be changed before the first start.
	primaryOptions, standbyOptions harness.Options
	primary, standby               *harness.Agent
	link                           *proxy.Proxy
}

func sharedSource(t harness.T) *pgtest.Server { return servers.Server(t, "source", pgtest.Options{}) }
func sharedTarget(t harness.T) *pgtest.Server { return servers.Server(t, "target", pgtest.Options{}) }

// ownServer is for a test that would disturb others on a shared one.
func ownServer(t harness.T, settings ...string) *pgtest.Server {
	return pgtest.Start(t, pgtest.Options{Settings: settings})
}

// newPair makes empty databases on the shared servers, and starts no agent.
func newPair(t *testing.T, createOptions ...string) *pair {
	t.Helper()
	return newPairOn(t, sharedSource(t), sharedTarget(t), createOptions...)
}

func newPairOn(t *testing.T, source, target *pgtest.Server, createOptions ...string) *pair {
	t.Helper()
	return pairOf(t, source.CreateDatabase(t, createOptions...), target.CreateDatabase(t, createOptions...))
}

func pairOf(t *testing.T, source, target pgtest.Database) *pair {
	return &pair{
		t: t, source: source, target: target,
		primaryOptions: harness.Options{DB: source.URL(), Settings: harness.QuickReconnect()},
		standbyOptions: harness.Options{DB: target.URL(), Settings: harness.QuickReconnect()},
	}
}

func (p *pair) startPrimary() {
	p.t.Helper()
	p.primary = harness.StartPrimary(p.t, p.primaryOptions)
}

// start starts whichever agents have never run, and does not wait for the copy.
func (p *pair) start() {
	p.t.Helper()
	p.prepareStandby()
	p.standby.Start()
}

// prepareStandby is start, but leaves the standby to be started.
func (p *pair) prepareStandby() {
	p.t.Helper()
	if p.primary == nil {
		p.startPrimary()
	}
	p.link = proxy.Start(p.t, p.primary.Addr)
	p.standbyOptions.Via = p.link.Addr()
	p.standby = harness.NewStandby(p.t, p.primary, p.standbyOptions)
}

// replicate runs a script on the source and then brings up a ready standby.
func (p *pair) replicate(script string) *pair {
	p.t.Helper()
	p.source.Script(p.t, script)
	p.start()
	p.standby.CatchUp()
	return p
}

// requireSameRows waits for the standby and compares every table.
func (p *pair) requireSameRows() {
	p.t.Helper()
	p.standby.CatchUp()
	pgtest.RequireSameRows(p.t, p.source, p.target)
}

// requireSame also compares the schemas, and the sequences.
func (p *pair) requireSame() {
	p.t.Helper()
	p.requireSameRows()
	require.Equal(p.t, postgres.ApplicationSchema(p.t, p.source), postgres.ApplicationSchema(p.t, p.target))
	p.requireSequencesNotBehind()
}

func (p *pair) requireSequencesNotBehind() {
	p.t.Helper()
	const used = `SELECT format('SELECT %L WHERE (SELECT last_value IS NULL OR sign(increment_by) * (last_value - (%s)::numeric) < 0
			FROM pg_sequences WHERE (schemaname, sequencename) = (%L, %L));', sequencename, last_value, schemaname, sequencename)
		FROM pg_sequences WHERE last_value IS NOT NULL AND schemaname <> 'replagent'`
	require.Empty(p.t, p.target.Query(p.t, p.source.Query(p.t, used)), "sequences that are behind")
}

// requireOneCopy shows that the standby got where it is without starting over.
func (p *pair) requireOneCopy() {
	p.t.Helper()
	require.Len(p.t, p.standby.Logged("copy started"), 1, "copies")
}

// awaitComplaint waits until the standby is not ready, and one of the two
// agents says why in words that include all those given.
func (p *pair) awaitComplaint(words ...string) {
	p.t.Helper()
	p.standby.AwaitStatus("a complaint about "+strings.Join(words, ", "), func(s replication.Status) bool {
		return !s.Ready && containsAll(s.LastError+s.WaitingOn+p.primary.Status().LastError, words)
	})
}

// requireWaitFails shows that wait does not vouch for the standby.
func (p *pair) requireWaitFails() {
	p.t.Helper()
	require.Equal(p.t, 1, p.standby.Run("wait", "--timeout", "1s").Code, "exit code of wait")
}

func containsAll(text string, words []string) bool {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}

// awaitRows waits until a query gives the wanted rows.
func awaitRows(t *testing.T, db pgtest.Database, sql, want string) {
	t.Helper()
	harness.Until(t, sql+" to give "+want, func() bool {
		rows, err := db.Try(t.Context(), sql)
		return err == nil && rows == want
	})
}

// restart kills an agent and starts it again with no fault armed.
func restart(agent *harness.Agent) {
	agent.Kill()
	agent.Options.Fault = ""
	agent.Start()
}

func crash(t *testing.T, db pgtest.Database) {
	t.Helper()
	db.Server.Crash(t)
	db.Server.Start(t)
}
