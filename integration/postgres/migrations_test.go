package postgres_test

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/postgres"
	"github.com/replagent/replagent/internal/pgtest"
)

// bystander is a table that no migration names. Copying it again would give its rows new versions.
const (
	bystander        = "CREATE TABLE public.bystander(id int PRIMARY KEY); INSERT INTO public.bystander VALUES (1);"
	bystanderVersion = "SELECT tableoid, xmin FROM public.bystander"
)

func TestEachMigrationFollows(t *testing.T) {
	alone := func(shape) bool { return false }
	forEachShape(t, readShapes(t, "migrations.sql"), alone, func(t *testing.T, m shape, _ map[string]string) {
		p := newPair(t).replicate(bystander + m.schema)
		before := p.target.Query(t, bystanderVersion)

		p.source.Script(t, m.change)

		p.requireSame()
		p.requireOneCopy()
		require.Equal(t, before, p.target.Query(t, bystanderVersion))
	})
}

func TestMigrationsMadeWhileTheAgentIsDownFollow(t *testing.T) {
	t.Parallel()
	all := inOwnSchemas(readShapes(t, "migrations.sql"))
	p := newPair(t).replicate(all.schema)
	p.stopPrimary()

	p.source.Script(t, all.change)
	p.primary.Start()

	p.requireSame()
	p.requireOneCopy()
}

func TestMigrationsMadeDuringTheFirstCopyFollow(t *testing.T) {
	t.Parallel()
	for _, i := range interruptions()[:2] {
		t.Run(i.name, func(t *testing.T) {
			t.Parallel()
			all := inOwnSchemas(readShapes(t, "migrations.sql"))
			p := newPair(t)
			p.source.Script(t, numbers+all.schema)
			p.primaryOptions.Fault = "copy-stall:60" // after the small tables, and within the large one
			p.startAndHoldCopy()
			p.source.Exec(t, "ALTER TABLE t ADD note text DEFAULT 'n'; UPDATE t SET note = 'm' WHERE id % 1000 = 0")
			// Building an index concurrently waits for the copy's snapshot.
			migrating := p.source.StartScript(t, all.change)
			awaitRows(t, p.source, "SELECT to_regclass('s3.i') IS NOT NULL", "t")

			i.happen(p)

			migrating()
			p.requireSame()
			// A copy that loses its snapshot after a schema change starts again.
			if i.name == "link cut" {
				p.requireOneCopy()
			}
		})
	}
}

func TestMigrationsFollowFromTheOldestVersionToTheNewest(t *testing.T) {
	t.Parallel()
	all := inOwnSchemas(readShapes(t, "migrations.sql"))
	p := newPairOn(t, pgtest.Start(t, pgtest.Options{Version: pgtest.OldestVersion}), pgtest.Start(t, pgtest.Options{Version: pgtest.NewestVersion}))
	p.replicate(all.schema)

	p.source.Script(t, all.change)

	p.requireSameRows()
	// Version 15 qualifies the columns of a view, and has no names for NOT NULL.
	spelling := regexp.MustCompile(`\b(?:inside|t)\.|CONSTRAINT \w+_not_null `)
	p.source.Server.Programs = p.target.Server.Programs
	require.Equal(t, spelling.ReplaceAllString(postgres.ApplicationSchema(t, p.source), ""), spelling.ReplaceAllString(postgres.ApplicationSchema(t, p.target), ""))
	p.requireOneCopy()
}

func TestReadersNeverSeeARewriteHalfDone(t *testing.T) {
	t.Parallel()
	p := newPair(t).replicate(numbers)
	reader := p.target.Connect(t)
	for round := range 2 {
		before := strconv.Itoa(round)
		after := strconv.Itoa(round + 1)
		p.source.Exec(t, "ALTER TABLE t ALTER v TYPE int USING v + 1, ALTER pad TYPE text USING random()")
		harness.Until(t, "the rewritten table", func() bool {
			seen := reader.Run(t, "SELECT count(*), min(v), max(v) FROM t")
			require.Contains(t, []string{"100000|" + before + "|" + before, "100000|" + after + "|" + after}, seen)
			return seen == "100000|"+after+"|"+after
		})
	}
	p.requireSame()
}

func TestMigrationsThatOverlapFollowInCommitOrder(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, ownServer(t, "max_prepared_transactions = 1", "lock_timeout = 20s"), sharedTarget(t))
	p.replicate(keyed + "CREATE TABLE other(id int PRIMARY KEY);")
	slow, old := p.source.Connect(t), p.source.Connect(t)
	slow.Run(t, "BEGIN; ALTER TABLE t ADD a int; CREATE TABLE slow(id int); INSERT INTO slow VALUES (1)")
	old.Run(t, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	p.source.Exec(t, "ALTER TABLE other ADD b int; CREATE TABLE quick AS SELECT 1 id")
	p.standby.CatchUp()

	old.Run(t, "ALTER TABLE other ADD c int DEFAULT 3; INSERT INTO other VALUES (1, 2); CREATE INDEX ON quick(id); COMMIT")
	slow.Run(t, "ALTER TABLE quick ADD d int; UPDATE quick SET d = 4; PREPARE TRANSACTION 'slow'")
	p.source.Exec(t, "COMMIT PREPARED 'slow'")

	p.requireSame()
	p.requireOneCopy()
}

func TestOrdinaryRoleMigratesAsBefore(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	app := createRole(t, p.source, "")
	p.replicate("GRANT CREATE ON SCHEMA public TO " + app.User + "; GRANT CREATE ON DATABASE " + app.Name + " TO " + app.User + ";")
	all := inOwnSchemas(readShapes(t, "migrations.sql",
		"a column with a computed default", "constraints and keys", "tables come and go", "partitions and inheritance"))

	app.Script(t, all.schema+all.change)

	p.requireSame()
	p.requireOneCopy()
}

func TestLongReaderOfTheStandbyIsNamedWhileAMigrationWaits(t *testing.T) {
	t.Parallel()
	p := newPair(t).replicate(keyed)
	report := p.target.Connect(t)
	pid := report.Run(t, "SELECT pg_backend_pid()")
	report.Run(t, "BEGIN; TABLE t")

	p.source.Exec(t, "ALTER TABLE t ADD v int; INSERT INTO t VALUES (1, 1)")

	p.standby.AwaitStatus("the reader's pid", waitingOn("public.t", pid))
	report.Run(t, "COMMIT")
	p.requireSame()
}

func TestWithoutEventTriggersASchemaChangeStopsTheStandbyAndSaysWhatToRun(t *testing.T) {
	t.Parallel()
	p := newLeastPrivilegedPair(t, 0).replicate(asOwner + keyed + "INSERT INTO t VALUES (1);")
	for change, mention := range map[string]string{
		"ALTER TABLE t ADD r float8 DEFAULT random(); INSERT INTO t VALUES (2);": "public.t",
		"CREATE INDEX CONCURRENTLY i ON t(id);":                                  "CREATE INDEX i",
		"CREATE TABLE fresh(a int); INSERT INTO fresh VALUES (1);":               "public.fresh",
		"ALTER TABLE t ALTER id TYPE int USING id + 10;":                         "public.t",
	} {
		p.source.Script(t, asOwner+change)

		p.requireWaitFails()
		p.awaitComplaint("schema", mention, "verify --repair")

		require.True(t, p.verify("--repair").Equal)
		p.requireSame()
	}
}
