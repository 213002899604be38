package postgres_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/scenario"
	"github.com/replagent/replagent/internal/pgtest"
)

// requireProblem shows that both check and run refuse, and returns what check printed.
func requireProblem(t *testing.T, agent *harness.Agent, words ...string) string {
	t.Helper()
	result := agent.Run("check")
	require.Equal(t, 1, result.Code, result.Stdout)
	scenario.RequireRefused(t, agent, words[0])
	for _, word := range words {
		require.Contains(t, result.Stdout, word)
		require.Contains(t, agent.Stderr(), word)
	}
	return result.Stdout
}

// applyFixes runs, as an administrator, every statement that check printed.
func applyFixes(t *testing.T, db pgtest.Database, report string) {
	t.Helper()
	var fixes []string
	for _, match := range regexp.MustCompile(`(?:fix:|or) ((?:ALTER|GRANT) [^;\n]+;)`).FindAllStringSubmatch(report, -1) {
		fixes = append(fixes, match[1])
	}
	require.NotEmpty(t, fixes, report)
	db.Script(t, strings.Join(fixes, "\n"))
}

func requireNoProblem(t *testing.T, agent *harness.Agent) string {
	t.Helper()
	result := agent.Run("check")
	require.Zero(t, result.Code, result.Stdout+result.Stderr)
	return result.Stdout
}

func TestFixesForServerSettingsWork(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, ownServer(t, "wal_level = minimal", "max_wal_senders = 0", "max_replication_slots = 0"), sharedTarget(t))
	p.source.Exec(t, keyed)
	p.primary = harness.NewPrimary(t, p.primaryOptions)

	report := requireProblem(t, p.primary, "wal_level", "max_wal_senders", "max_replication_slots", "restart")
	require.Contains(t, report, "max_slot_wal_keep_size")
	applyFixes(t, p.source, report)
	p.source.Server.Restart(t)

	require.NotContains(t, requireNoProblem(t, p.primary), "ALTER SYSTEM")
	p.primary.Start()
	p.start()
	p.requireSame()
}

func TestTakenSlotsAreAProblemAndTheAgentsOwnIsNot(t *testing.T) {
	t.Parallel()
	db := ownServer(t, "max_replication_slots = 1", "max_wal_senders = 1").CreateDatabase(t)
	db.Exec(t, "SELECT pg_create_physical_replication_slot('theirs')")
	primary := harness.NewPrimary(t, harness.Options{DB: db.URL()})
	requireProblem(t, primary, "max_replication_slots")

	db.Exec(t, "SELECT pg_drop_replication_slot('theirs')")
	primary.Start()
	primary.AwaitReady()
	requireNoProblem(t, primary)
	restart(primary)
	primary.AwaitReady()
}

func TestFixesForPrivilegesWork(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, ownServer(t), ownServer(t))
	p.source.Script(t, `CREATE ROLE "App"; CREATE SCHEMA app AUTHORIZATION "App"; SET ROLE "App";
		CREATE TABLE app.t(id serial PRIMARY KEY); INSERT INTO app.t SELECT generate_series(1, 1000);
		ALTER TABLE app.t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;`)
	p.primaryOptions.DB, p.standbyOptions.DB = createRole(t, p.source, "").URL(), createRole(t, p.target, "").URL()
	before := footprint(t, p.source)

	p.primary = harness.NewPrimary(t, p.primaryOptions)
	report := requireProblem(t, p.primary, "REPLICATION", "BYPASSRLS", "app.t")
	require.Equal(t, before, footprint(t, p.source))
	applyFixes(t, p.source, report)
	requireNoProblem(t, p.primary)
	p.primary.Start()
	p.primary.AwaitReady()

	p.standby = harness.NewStandby(t, p.primary, p.standbyOptions)
	applyFixes(t, p.target, requireProblem(t, p.standby, "session_replication_role", "OWNER TO"))
	requireNoProblem(t, p.standby)
	p.standby.Start()
	p.requireSame()
}

func TestCheckChangesNothingAndNamesWhatWillDiffer(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.source.Exec(t, "CREATE EXTENSION hstore; CREATE TABLE keyless(a int); CREATE UNLOGGED TABLE cache(a int); INSERT INTO cache VALUES (1)")
	before := footprint(t, p.source)
	report := requireNoProblem(t, harness.NewPrimary(t, p.primaryOptions))
	require.Equal(t, before, footprint(t, p.source))
	for _, finding := range []string{"hstore", "public.keyless.*REPLICA IDENTITY FULL", "public.cache.*empty"} {
		require.Regexp(t, finding, report)
	}

	p.start()
	p.source.Exec(t, "UPDATE cache SET a = 2")
	p.standby.CatchUp()
	require.Equal(t, "u|0", p.target.Query(t, "SELECT relpersistence, (SELECT count(*) FROM cache) FROM pg_class WHERE relname = 'cache'"))
}

func TestMissingDatabaseAndWrongPasswordAreNamed(t *testing.T) {
	t.Parallel()
	db := sharedSource(t).CreateDatabase(t)
	requireProblem(t, harness.NewPrimary(t, harness.Options{DB: db.As(db.User, "wrong").URL()}), "password")

	db.Name += "_mistyped"
	requireProblem(t, harness.NewPrimary(t, harness.Options{DB: db.URL()}), "CREATE DATABASE "+db.Name)
}

func TestPgDumpOlderThanTheServerIsNamed(t *testing.T) {
	t.Parallel()
	db, older := sharedSource(t).CreateDatabase(t), pgtest.Installed()[0]
	version := db.Server.Programs.Version
	if older.Version == version || !strings.Contains(db.Server.Programs.Dir, fmt.Sprint("postgresql-", version)) {
		t.Skip("this takes a server whose own pg_dump the agent cannot find, and an older one")
	}
	cmd := harness.Command(harness.Binary(t), "check", "--db", db.URL(), "--data-dir", harness.Dir(t), "--listen", harness.ReserveAddr(t))
	cmd.Env = append(cmd.Env, "PATH="+older.Dir+string(os.PathListSeparator)+"/usr/bin")

	result := harness.Spawn(t, cmd).Wait()

	require.Equal(t, 1, result.Code)
	require.Contains(t, result.Stdout, fmt.Sprint("pg_dump is version ", older.Version))
	require.Contains(t, result.Stdout, fmt.Sprint("postgresql-client-", version))
}

// TestStandbyThatCannotHoldThePrimarysDatabaseSaysWhy covers what only the two ends together can tell.
func TestStandbyThatCannotHoldThePrimarysDatabaseSaysWhy(t *testing.T) {
	t.Parallel()
	t.Run("encoding", func(t *testing.T) {
		t.Parallel()
		p := pairOf(t, sharedSource(t).CreateDatabase(t), sharedTarget(t).CreateDatabase(t, "ENCODING 'LATIN1' TEMPLATE template0"))
		p.source.Exec(t, keyed)
		p.startPrimary()
		before := footprint(t, p.target)
		scenario.RequireRefused(t, harness.NewStandby(t, p.primary, p.standbyOptions), "ENCODING 'UTF8'")
		require.Equal(t, before, footprint(t, p.target))
	})
	t.Run("older server", func(t *testing.T) {
		t.Parallel()
		p := newPairOn(t, pgtest.Start(t, pgtest.Options{Version: 17}), pgtest.Start(t, pgtest.Options{Version: 16}))
		p.startPrimary()
		scenario.RequireRefused(t, harness.NewStandby(t, p.primary, p.standbyOptions), "17 or later")
	})
	t.Run("extension", func(t *testing.T) {
		t.Parallel()
		p := newPair(t)
		p.source.Exec(t, keyed+"CREATE EXTENSION tablefunc; UPDATE pg_extension SET extname = 'exotic' WHERE extname = 'tablefunc'")
		p.start()
		p.awaitComplaint("exotic", "install")
	})
}
