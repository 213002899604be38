package postgres_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/scenario"
	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/replication"
)

func TestSmallTablesDoNotWaitForAHugeOne(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	// The huge one comes first by name, age and size. At this rate it would take minutes.
	p.source.Script(t, `CREATE TABLE a AS SELECT g AS id, sha512(int4send(g)) AS v FROM generate_series(1, 100000) g;
		ALTER TABLE a ADD PRIMARY KEY (id);
		SELECT format('CREATE TABLE small%s AS SELECT 1 AS id', g) FROM generate_series(1, 10) g \gexec
		ANALYZE;`)
	p.primaryOptions.Plain, p.standbyOptions.Plain = true, true
	p.standbyOptions.Settings["copy.max_rate"] = "64KiB"
	p.start()

	status := p.standby.AwaitStatus("only the huge table to be left", func(s replication.Status) bool {
		for _, table := range s.Copy.Tables {
			if strings.Contains(table.Name, "small") {
				return false
			}
		}
		return len(s.Copy.Tables) > 0
	})
	require.Less(t, status.Copy.DoneBytes, status.Copy.TotalBytes/2)
	require.Equal(t, "1|1", p.target.Query(t, "SELECT * FROM small1, small10"))
	p.standby.Reload(harness.Settings{"copy.max_rate": "0"})
	p.requireSameRows()
}

func TestPrimaryWhoseServerHangsResigns(t *testing.T) {
	t.Parallel()
	g := newGroup(t, quickAuto())
	g.add(pgtest.Options{})
	g.add(pgtest.Options{})
	g.Add(harness.Options{})
	for _, n := range g.Nodes {
		n.Options.Plain = true
	}
	g.db[g.Nodes[0]].Exec(t, ledgerTable)
	g.Start()
	g.AwaitArmed()
	l := g.startLedger()
	old := l.await(g.Nodes[:2]...)

	thaw := g.db[old].Server.Freeze(t)
	l.await(g.Others(old, g.Nodes[2])...)
	require.False(t, old.Answers("/primary"), "two nodes draw clients")

	thaw()
	g.AwaitArmed()
	l.requireKept()
}

func TestPrimaryThatLostItsDataDirectoryNeedsOverwriteOnTheStandby(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.primaryOptions.Plain, p.standbyOptions.Plain = true, true
	p.replicate(keyed + "INSERT INTO t VALUES (1);")
	p.standby.Stop()
	p.primary.Stop()
	require.NoError(t, os.RemoveAll(p.primary.DataDir))
	p.source.Exec(t, "UPDATE t SET id = 2")
	p.primary.Options.Settings = harness.Settings{"token_file": strconv.Quote(p.standby.TokenFile)}
	p.primary.Start()
	p.primary.AwaitReady()

	scenario.RequireRefused(t, p.standby, "cluster")
	require.Equal(t, "1", p.target.Query(t, "TABLE t"))

	p.standby.Options.Args = []string{"--overwrite"}
	p.standby.Start()
	p.requireIDs("2")
	require.NotEmpty(t, p.standby.Status().SetAside)
}
