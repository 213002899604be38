package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
)

const smallDB = 256 << 10

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func filledDB(t *testing.T) *sqlitedb.DB {
	t.Helper()
	db := sqlitedb.New(t)
	db.Fill(smallDB)
	return db
}

type pair struct {
	source, replica  *sqlitedb.DB
	primary, standby *harness.Agent
}

// startPair returns a primary and a standby that has caught up.
func startPair(t *testing.T) pair {
	t.Helper()
	p := pair{source: filledDB(t), replica: sqlitedb.New(t)}
	p.primary = harness.StartPrimary(t, harness.Options{DB: p.source.Path})
	p.standby = harness.StartStandby(t, p.primary, harness.Options{DB: p.replica.Path, Settings: harness.QuickReconnect()})
	p.standby.CatchUp()
	return p
}

// tree lists every path under dir.
func tree(t *testing.T, dir string) (paths []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	return paths
}

func requireExit(t *testing.T, result harness.Result, code int, says ...string) {
	t.Helper()
	require.Equal(t, code, result.Code, "%s%s", result.Stdout, result.Stderr)
	for _, want := range says {
		require.Contains(t, result.Stdout+result.Stderr, want)
	}
}

func TestWrongUsageExitsTwo(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"stauts":                              "status",
		"run --nonsense":                      "unknown flag",
		"run app.db":                          "replagent run --help",
		"run":                                 "db is not set",
		"run --config absent.yaml":            "absent.yaml: cannot open",
		"run --db a --timeouts-idle 5":        `--timeouts-idle: timeouts.idle "5" has no unit`,
		"run --db a --heartbeat-timeout 1s":   "use at least 2s",
		"check --db a --overwrite":            "only for a standby",
		"status":                              "--db, --data-dir or --config",
		"wait --db a --timeout 5":             "missing unit",
		"wait --db a --standbys -1":           "negative",
		"restore undo --db a":                 "--to is not set",
		"completion":                          "name a shell",
		"completion csh":                      "csh",
		"run --db mysql://u:hunter2@host/app": "postgres://",
	} {
		result := harness.Run(t, strings.Fields(args)...)
		requireExit(t, result, exitUsage, want)
		require.Empty(t, result.Stdout, args)
		require.NotContains(t, result.Stderr, "hunter2")
	}

	cmd := harness.Command(harness.Binary(t), "run", "--db", "a")
	cmd.Env = append(cmd.Env, faultVariable+"=copy-stal")
	requireExit(t, harness.Spawn(t, cmd).Wait(), exitUsage, faultVariable, "copy-stall")
}

func TestVersionCompletionAndToken(t *testing.T) {
	t.Parallel()
	require.Regexp(t, `^replagent \S+ go`, harness.Run(t, "version").Stdout)
	require.Contains(t, harness.Run(t, "completion", "bash").Stdout, "__start_replagent")
	token := harness.Run(t, "token").Stdout
	require.Regexp(t, `^[0-9a-f]{64}\n$`, token)
	require.NotEqual(t, token, harness.Run(t, "token").Stdout)
}

func TestEveryCommandIsDocumented(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/commands.md")
	require.NoError(t, err)
	for _, cmd := range newRoot().Commands() {
		require.Regexp(t, "(?m)^\\| \\[?`"+cmd.Name(), string(page))
	}
}
