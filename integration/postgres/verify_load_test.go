package postgres_test

import (
	"context"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

func TestVerifyAndRepairAreExactUnderPgbenchWithATransactionLeftOpen(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, ownServer(t), sharedTarget(t))
	p.source.Output(t, "pgbench", "--initialize", "--quiet", "--foreign-keys")
	p.replicate("CREATE TABLE pending (n serial)")
	open := p.source.Connect(t)
	open.Run(t, "BEGIN; INSERT INTO pending DEFAULT VALUES")
	// Without the updates of the one branch, commits overlap and may become visible out of order.
	pgbench := harness.Spawn(t, p.source.Command(context.Background(),
		"pgbench", "--no-vacuum", "--builtin=simple-update", "--client=8", "--rate=1000", "--time=600"))
	awaitRows(t, p.target, "SELECT count(*) > 0 FROM pgbench_history", "t")

	for range 3 {
		require.Empty(t, p.verify().Differences)
	}
	p.tamper("INSERT INTO pgbench_accounts VALUES (-1, 1, 0, ''); UPDATE pgbench_tellers SET tbalance = 7 WHERE tid = 3")
	report := p.verify("--repair")

	require.ElementsMatch(t, []string{"public.pgbench_accounts -1 extra", "public.pgbench_tellers 3 changed"}, findings(report.Repaired))
	require.True(t, report.Equal)
	open.Run(t, "COMMIT")
	pgbench.Kill()
	awaitRows(t, p.source, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'", "0")
	p.requireSame()
}

func TestVerifyFindsPagilaEqualOnALaterVersion(t *testing.T) {
	t.Parallel()
	script := readSample(t, "pagila/pagila-schema.sql") + readSample(t, "pagila/pagila-data.sql")
	p := newPairOn(t, pgtest.Start(t, pgtest.Options{Version: 15}), sharedTarget(t)).replicate(script)

	require.Empty(t, findings(p.verify().Differences))
}

func TestRepairRestoresAwkwardShapesInPlace(t *testing.T) {
	t.Parallel()
	// Those that make an extension or name a schema cannot share a database, and
	// rows that break a NOT VALID check can arrive only by a whole copy.
	shapes := inOwnSchemas(append(slices.DeleteFunc(readShapes(t, "shapes.sql"), func(s shape) bool {
		return regexp.MustCompile(`EXTENSION|SCHEMA|public\.|NOT VALID`).MatchString(s.schema + s.change)
	}), readShapes(t, "shapes.sql", "keys of unusual types")...))
	// One of the changes is a VACUUM FULL, which locks the catalogs that a server's databases share.
	p := newPairOn(t, sharedSource(t), ownServer(t)).replicate(shapes.schema)
	require.Empty(t, findings(p.verify().Differences))
	p.tamper("SET session_replication_role = replica;\n" + shapes.change)

	require.True(t, p.verify("--repair").Equal)

	p.requireSame()
	require.Len(t, p.standby.Logged("copy started"), 2, "copies")
}
