package postgres_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/scenario"
	"github.com/replagent/replagent/integration/sqlitedb"
	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/replication"
)

func TestStandbyRefusesWrites(t *testing.T) {
	t.Parallel()
	p := newPair(t).replicate(`CREATE TABLE t(id serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES;
		GRANT ALL ON t, t_id_seq TO PUBLIC;`)
	application := createRole(t, p.target, "")
	refusesWrites := func() {
		for _, sql := range []string{
			"INSERT INTO t VALUES (9)", "UPDATE t SET id = 9", "DELETE FROM t", "TRUNCATE t", "SELECT nextval('t_id_seq')",
		} {
			_, err := application.Try(t.Context(), sql)
			require.ErrorContains(t, err, "read-only", sql)
		}
		_, err := p.target.Try(t.Context(), "DROP TABLE t")
		require.ErrorContains(t, err, "read-only")
	}
	refusesWrites()
	p.requireSame()

	p.standby.Stop()
	refusesWrites()
}

// Drivers send BEGIN READ WRITE unasked, which overrides a read-only default.
func TestExplicitWriteOnTheStandbyIsRefused(t *testing.T) {
	t.Parallel()
	p := newPair(t).replicate(keyed + "INSERT INTO t VALUES (1); GRANT ALL ON t TO PUBLIC; GRANT ALL ON SCHEMA public TO PUBLIC;")
	for _, db := range []pgtest.Database{p.target, createRole(t, p.target, "")} {
		for _, write := range []string{"INSERT INTO t VALUES (9)", "CREATE TABLE other ()", "ALTER TABLE t ADD n int", "DROP TABLE t"} {
			_, err := db.Try(t.Context(), "BEGIN READ WRITE;"+write+";COMMIT")
			require.ErrorContains(t, err, "on a read-only replica", write)
		}
	}
	p.source.Exec(t, "INSERT INTO t VALUES (2); CREATE TABLE later ()")
	p.requireSame()
}

func TestTargetWithTablesOfItsOwnNeedsOverwrite(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.source.Exec(t, keyed+"INSERT INTO t VALUES (1)")
	p.target.Exec(t, `CREATE TABLE t(other text); CREATE SCHEMA own; CREATE TABLE own.precious AS SELECT 1 a;
		CREATE VIEW v AS TABLE own.precious; CREATE TYPE mood AS ENUM ('low')`)
	schema, rows := p.target.SchemaDump(t), p.target.Digests(t)
	p.startPrimary()
	p.standby = harness.NewStandby(t, p.primary, p.standbyOptions)

	scenario.RequireRefused(t, p.standby, "--overwrite")
	require.Contains(t, p.standby.Log(), "own.precious")
	require.Equal(t, schema, p.target.SchemaDump(t))
	require.Equal(t, rows, p.target.Digests(t))
	p.target.Exec(t, "INSERT INTO t VALUES ('still writable')")

	p.standby.Options.Args = []string{"--overwrite"}
	p.standby.Start()
	p.requireSame()
}

func TestStandbyRefusesThePrimarysOwnDatabase(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.source.Exec(t, keyed+"INSERT INTO t VALUES (1)")
	p.startPrimary()
	// Another spelling of the same database.
	url := strings.Replace(p.source.URL(), "postgres://", "postgresql://", 1) + "&connect_timeout=60"

	standby := harness.NewStandby(t, p.primary, harness.Options{DB: url, Args: []string{"--overwrite"}})
	scenario.RequireRefused(t, standby, strconv.Itoa(p.primary.PID()))

	require.Equal(t, "1\n2", p.source.Query(t, "INSERT INTO t VALUES (2); TABLE t"))
}

func TestStandbyOfTheOtherEngineIsRefused(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.source.Exec(t, keyed)
	p.startPrimary()
	file := sqlitedb.New(t)
	scenario.RequireRefused(t, harness.NewStandby(t, p.primary, harness.Options{DB: file.Path}), "engine")
	require.NoFileExists(t, file.Path)

	file.Fill(scenario.Small)
	before := footprint(t, p.target)
	scenario.RequireRefused(t, harness.NewStandby(t, harness.StartPrimary(t, harness.Options{DB: file.Path}), p.standbyOptions), "engine")
	require.Equal(t, before, footprint(t, p.target))
}

func TestLargeObjectsAreRefusedByNameUnlessLeftOut(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.source.Exec(t, "CREATE TABLE t(id int PRIMARY KEY, v oid); INSERT INTO t VALUES (1, lo_from_bytea(0, '\\x01'))")
	p.primary = harness.NewPrimary(t, p.primaryOptions)
	scenario.RequireRefused(t, p.primary, "large object")
	require.Contains(t, p.primary.Log(), skipLargeObjects)

	p.primary.Options.Settings[skipLargeObjects] = "true"
	p.primary.Start()
	p.start()
	p.source.Exec(t, "INSERT INTO t VALUES (2, lo_from_bytea(0, '\\x02'))")
	p.requireSameRows()
}

const skipLargeObjects = "tables.skip_large_objects"

func TestFirstLargeObjectStopsTheStandbyByName(t *testing.T) {
	t.Parallel()
	p := newPair(t).replicate("CREATE TABLE t(id int PRIMARY KEY, v oid);")

	p.source.Exec(t, "INSERT INTO t VALUES (1, lo_from_bytea(0, '\\x01'))")

	p.requireWaitFails()
	p.awaitComplaint("large object")
}

func TestPasswordsReachNoOutput(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, ownServer(t), ownServer(t))
	p.primaryOptions.Settings["log.level"], p.standbyOptions.Settings["log.level"] = "debug", "debug"
	p.standbyOptions.DB = strings.Replace(p.target.URL(), ":"+p.target.Password, "", 1) + "&password=" + p.target.Password
	p.replicate(keyed)
	var output strings.Builder
	collect := func() {
		for _, agent := range []*harness.Agent{p.primary, p.standby} {
			for _, command := range [][]string{{"status"}, {"status", "--json"}, {"check"}} {
				result := agent.Run(command...)
				output.WriteString(result.Stdout + result.Stderr)
			}
			output.WriteString(agent.Log())
		}
	}
	collect()

	p.source.Server.Stop(t)
	p.target.Server.Stop(t)
	for _, agent := range []*harness.Agent{p.primary, p.standby} {
		agent.AwaitStatus("an error", func(s replication.Status) bool { return s.LastError != "" })
	}
	collect()

	p.source.Server.Start(t)
	for _, url := range []string{
		p.source.As("stranger", p.source.Password).URL(),
		p.source.URL() + "&sslmode=nonsense",
		strings.Replace(p.source.URL(), "127.0.0.1:", "127.0.0.1:x", 1),
	} {
		result := harness.NewPrimary(t, harness.Options{DB: url}).Run("check")
		require.NotZero(t, result.Code)
		output.WriteString(result.Stdout + result.Stderr)
	}

	require.NotContains(t, output.String(), p.source.Password)
	require.NotContains(t, output.String(), p.target.Password)
}
