package postgres_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

func TestCutoverSucceedsOnlyOnceTheBacklogIsApplied(t *testing.T) {
	t.Parallel()
	g := newGroup(t, nil)
	a, b := g.add(pgtest.Options{}), g.add(pgtest.Options{})
	g.db[a].Exec(t, keyed)
	g.Start()
	g.awaitStandby(b)
	slow := g.db[b].Connect(t)
	slow.Run(t, "BEGIN READ WRITE; LOCK t IN EXCLUSIVE MODE")
	g.db[a].Script(t, `SELECT format('INSERT INTO t VALUES(%s)', g) FROM generate_series(1, 5000) g \gexec`)
	a.AwaitStandbys(1)
	g.db[a].Exec(t, "INSERT INTO t VALUES (5001)")

	promote := harness.Spawn(t, harness.Command(harness.Binary(t), "promote", "--timeout", harness.Patience.String(), "--config", b.ConfigFile))
	harness.Throughout(t, 2*time.Second, func() {
		require.True(t, promote.Running(), promote.Stderr())
		require.True(t, a.Answers("/primary"), "writes stopped for a standby that is behind")
	})
	slow.Run(t, "COMMIT")

	require.Zero(t, promote.Wait().Code, promote.Stderr())
	require.Equal(t, "5001", g.db[b].Query(t, "SELECT count(*) FROM t"))
}

func TestUpgradeByCutoverHasAWayBackAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	g := newGroup(t, nil)
	old, fresh := g.add(pgtest.Options{Version: pgtest.OldestVersion}), g.add(pgtest.Options{Version: pgtest.NewestVersion})
	g.db[old].Script(t, identities+`
		CREATE TABLE s(id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED, body jsonb);
		CREATE TABLE k(a int, twice int GENERATED ALWAYS AS (a * 2) STORED) PARTITION BY RANGE (a);
		CREATE TABLE k0 PARTITION OF k DEFAULT; INSERT INTO k VALUES (1);`)
	const change = `UPDATE t SET a = a + 1; UPDATE d SET a = a + 1; UPDATE n SET a = a + 1; UPDATE k SET a = a + 1;
		INSERT INTO s(body) VALUES ('{"a": 1}') RETURNING id`
	before := footprint(t, g.db[old])
	g.Start()
	g.awaitStandby(fresh)
	require.Equal(t, "1", g.db[old].Query(t, change))

	from, to := old, fresh
	for _, id := range []string{"2", "3", "4"} {
		g.db[from].Exec(t, "ALTER TABLE s ADD extra"+id+" int; CREATE TABLE later"+id+"(a int); INSERT INTO later"+id+" VALUES (1)")
		g.promote(to)
		require.Equal(t, id, g.db[to].Query(t, change), "a planned switchover skips no value")
		_, err := g.db[from].Try(t.Context(), "BEGIN READ WRITE;"+change+";COMMIT")
		require.ErrorContains(t, err, "25006")
		g.awaitStandby(from)
		pgtest.RequireSameRows(t, g.db[to], g.db[from])
		g.db[to].Exec(t, "UPDATE later"+id+" SET a = 2; DROP TABLE later"+id+"; ALTER TABLE s DROP extra"+id)
		from, to = to, from
	}
	g.awaitStandby(to)
	g.requireCopies(1)

	for _, n := range g.Nodes {
		n.Stop()
		detach(t, n.Agent)
		g.db[n].Exec(t, change)
	}
	require.Equal(t, before, footprint(t, g.db[old]))
	require.NotContains(t, footprint(t, g.db[fresh]), "replagent")
	require.Equal(t, 1, strings.Count(footprint(t, g.db[fresh]), "REPLICA IDENTITY FULL"), "only the one that the user chose")
}

func TestCutoverToAServerThatCannotLeadIsRefusedBeforeWritesStop(t *testing.T) {
	t.Parallel()
	g := newGroup(t, nil)
	a, b := g.add(pgtest.Options{}), g.add(pgtest.Options{Settings: []string{"wal_level = replica"}})
	g.db[a].Exec(t, keyed)
	g.Start()
	g.awaitStandby(b)
	session := g.db[a].Connect(t)

	result := b.Run("promote")

	require.Equal(t, 1, result.Code)
	require.Contains(t, result.Stderr, "wal_level = logical")
	session.Run(t, "INSERT INTO t VALUES (1)")
}
