package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/cluster"
	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/internal/testrun"
)

func TestFailoversLoseNoAcknowledgedCommit(t *testing.T) {
	t.Parallel()
	failovers := testrun.Size(3, 50)
	g := newGroup(t, quickAuto())
	for range 3 {
		g.add(pgtest.Options{})
	}
	g.db[g.Nodes[0]].Exec(t, ledgerTable)
	g.Start()
	g.AwaitArmed()
	l := g.startLedger()

	faults := []func(*cluster.Node) (mend func()){
		func(n *cluster.Node) func() { n.Kill(); return n.Start },
		func(n *cluster.Node) func() { n.Freeze(); return n.Thaw },
		func(n *cluster.Node) func() { g.Isolate(n); return g.Heal },
		func(n *cluster.Node) func() {
			n.Kill()
			g.db[n].Server.Crash(t)
			return func() { g.db[n].Server.Start(t); n.Start() }
		},
		func(n *cluster.Node) func() {
			n.Freeze()
			thaw := g.db[n].Server.Freeze(t)
			return func() { thaw(); n.Thaw() }
		},
	}
	for i := range failovers {
		old := l.await(g.Nodes...)
		mend := faults[i%len(faults)](old)
		l.await(g.Others(old)...)
		mend()
		g.AwaitArmed()
	}
	l.requireKept()
}

func TestLostSlotIsReplacedWhileCommitsWait(t *testing.T) {
	t.Parallel()
	g := newGroup(t, cluster.Auto())
	a := g.add(pgtest.Options{})
	g.add(pgtest.Options{})
	g.Add(harness.Options{})
	g.db[a].Exec(t, ledgerTable)
	g.Start()
	g.AwaitArmed()
	l := g.startLedger()
	l.await(a)

	session := g.db[a].Connect(t)
	harness.Retry(t, "the slot to be dropped", func() error {
		_, err := session.Try(t.Context(), `SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots;
			SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots`)
		return err
	})

	a.AwaitLogged("slot created", 2)
	l.await(a)
	l.requireKept()
}

func TestDocumentedPrivilegesSufficeForFailover(t *testing.T) {
	t.Parallel()
	g := newGroup(t, cluster.Auto())
	for range 2 {
		db := pgtest.Start(t, pgtest.Options{}).Admin()
		db.Script(t, "CREATE ROLE app_owner; CREATE ROLE app LOGIN PASSWORD 'app' IN ROLE app_owner;"+documented(t, "postgresql-failover.md", "on every voter"))
		db.Name = "app"
		g.addAs(db.As("app", "app"), db.As("agent", "least"))
	}
	a, b := g.Nodes[0], g.Nodes[1]
	g.Add(harness.Options{})
	g.db[a].As("agent", "least").Script(t, "GRANT CREATE ON SCHEMA public TO app_owner;"+asOwner+ledgerTable)
	g.Start()
	g.AwaitArmed()
	l := g.startLedger()

	l.await(a)
	g.promote(b)
	l.await(b)
	g.AwaitArmed()
	require.Empty(t, a.Logged("copy started"))
	require.Empty(t, g.db[b].Query(t, "SELECT proname FROM pg_proc WHERE proowner = 'app_owner'::regrole"), "they would keep the role from being dropped")
	b.Kill()
	l.await(a)
	b.Start()
	l.requireKept()
}

func TestCheckForFailoverProtectsOthersAndNamesWhoOptsOut(t *testing.T) {
	t.Parallel()
	server := ownServer(t, "synchronous_standby_names = theirs", "synchronous_commit = local")
	db, other := server.CreateDatabase(t), server.CreateDatabase(t)
	requireNoProblem(t, harness.NewPrimary(t, harness.Options{DB: db.URL()}))
	agent := harness.NewPrimary(t, harness.Options{DB: db.URL(), Settings: cluster.Auto()})

	report := requireProblem(t, agent, "theirs", "commits in "+other.Name, "local for the whole server")

	db.Script(t, "DROP DATABASE "+other.Name+"; CREATE ROLE hasty; ALTER ROLE hasty SET synchronous_commit = off; ALTER DATABASE "+db.Name+" SET synchronous_commit = local;")
	applyFixes(t, db, report)
	db.Server.Restart(t)
	report = requireNoProblem(t, agent)
	require.Contains(t, report, "role hasty opts out")
	require.Contains(t, report, "database "+db.Name+" opts out")
}
