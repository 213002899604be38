package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
)

// litestreamPackage is what is installed when there is no litestream on PATH.
const litestreamPackage = "litestream=0.5.10"

// Litestream's polls, as shipped and at their quickest useful setting.
const (
	defaultPoll = time.Second
	quickPoll   = 10 * time.Millisecond
)

// litestreamSettings uses a local directory as the store, so that Litestream
// pays for no network, TLS or object storage. One rare compaction level in
// place of three keeps it from rewriting the database while it is restored.
const litestreamSettings = `
levels: [{interval: 24h}]
logging: {level: warn, stderr: true}
dbs:
  - path: %[1]q
    monitor-interval: %[3]s
    replica: {path: %[2]q, sync-interval: %[3]s}
`

// litestream returns `litestream replicate` with `litestream restore -f`, all
// three of their polls set to poll.
func litestream(b *bench, poll time.Duration) replicator {
	program := findLitestream(b)
	name := fmt.Sprintf("Litestream %s, %s polls", output(b, program, "version"), poll)
	return replicator{name: name, start: func(p *sqlitePair) {
		settings, store := configureLitestream(p.t, p.source, poll)
		p.startSender = func() { p.sender = spawnLogged(p.t, exec.Command(program, "replicate", "-config", settings)) }
		p.status = func() { output(p.t, program, "status", "-config", settings) }
		// Once it has followed past the latest snapshot, a receiver that has ended refuses to go on.
		p.pause, p.resume = func() { p.receiver.Freeze() }, func() { p.receiver.Thaw() }
		p.startReceiver = func() {
			p.receiver = spawnLogged(p.t, exec.Command(program, "restore", "-config", settings,
				"-f", "-follow-interval", poll.String(), "-o", p.replica.Path, p.source.Path))
		}
		p.startSender()
		// Restore exits if the store is empty, so it starts the moment that it is not.
		spinUntil(p.t, "Litestream's first file", func() bool {
			files, _ := filepath.Glob(filepath.Join(store, "ltx", "*", "*.ltx"))
			return len(files) > 0
		})
		p.startReceiver()
	}}
}

// litestreamOnce is a backup followed by a restore. It keeps no live replica,
// but it is the soonest that Litestream can have a readable file.
func litestreamOnce(b *bench, template *sqlitedb.DB) contender {
	program := findLitestream(b)
	return contender{name: "Litestream, once and not live", measure: func(t harness.T) []figure {
		source, replica := clone(t, template), sqlitedb.New(t)
		settings, _ := configureLitestream(t, source, quickPoll)
		began := time.Now()
		output(t, program, "replicate", "-config", settings, "-once")
		output(t, program, "restore", "-config", settings, "-o", replica.Path, source.Path)
		took := time.Since(began)
		sqlitedb.RequireEqual(t, source, replica)
		return []figure{{readableAfter, took.Seconds()}}
	}}
}

// spawnLogged shows what the process printed if the round fails.
func spawnLogged(t harness.T, cmd *exec.Cmd) *harness.Process {
	p := harness.Spawn(t, cmd)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s:\n%s", cmd, p.Stderr())
		}
	})
	return p
}

func configureLitestream(t harness.T, source *sqlitedb.DB, poll time.Duration) (settings, store string) {
	dir := harness.Dir(t)
	settings, store = filepath.Join(dir, "litestream.yml"), filepath.Join(dir, "store")
	require.NoError(t, os.WriteFile(settings, fmt.Appendf(nil, litestreamSettings, source.Path, store, poll), 0o600))
	return settings, store
}

func findLitestream(t harness.T) string {
	if program, err := exec.LookPath("litestream"); err == nil {
		return program
	}
	prefix := filepath.Join(harness.Root(t), ".tools", "litestream")
	program := filepath.Join(prefix, "bin", "litestream")
	if _, err := os.Stat(program); err != nil {
		_, err := exec.LookPath("micromamba")
		require.NoError(t, err, "put litestream on PATH, or micromamba to install it from conda-forge")
		output(t, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge", litestreamPackage)
	}
	return program
}
