package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

// postgresSettings make a server durable and sized for the machine. Every
// contender gets the same, with what built-in replication needs to be at its best.
func postgresSettings(version int) []string {
	settings := []string{
		pgtest.Durable, "shared_buffers = 1GB", "max_wal_size = 16GB", "maintenance_work_mem = 256MB",
		"dynamic_shared_memory_type = posix", "checkpoint_timeout = 1h",
		"max_worker_processes = 24", "max_logical_replication_workers = 16", "max_sync_workers_per_subscription = 4",
		"wal_retrieve_retry_interval = 10ms",
	}
	if version >= 18 {
		settings = append(settings, "max_active_replication_origins = 32")
	}
	return settings
}

func postgresServer(t harness.T, version int) *pgtest.Server {
	return pgtest.Start(t, pgtest.Options{Version: version, Settings: postgresSettings(version)})
}

// postgresSource is a filled database on a server of its own, built once for all rounds.
type postgresSource struct {
	pgtest.Database
	// built holds the data directory as it was filled, and digests its rows.
	built   string
	digests map[string]string
}

// postgresSource fills a database with so many rows of a shape. Version 0 is the default one.
func (b *bench) postgresSource(version int, shape postgresShape, rows int64) *postgresSource {
	version = pgtest.Find(b, version).Version
	server := postgresServer(b, version)
	s := &postgresSource{Database: server.Admin()}
	s.Name = "app"
	recipe := fmt.Sprint(server.Programs, server.Password, postgresSettings(version), shape.name, shape.fill, rows)
	dir := b.cached(recipe, func(dir string) {
		server.Admin().Exec(b, "CREATE DATABASE "+s.Name)
		shape.create(b, s.Database, rows)
		s.Script(b, "CREATE TABLE marker(id int PRIMARY KEY, n int); INSERT INTO marker VALUES (1, 0); VACUUM ANALYZE;")
		digests, err := json.Marshal(s.Digests(b))
		require.NoError(b, err)
		require.NoError(b, os.WriteFile(filepath.Join(dir, "digests.json"), digests, 0o600))
		server.Stop(b)
		server.ResetWAL(b)
		mirror(b, server.Dir, filepath.Join(dir, "data"))
	})
	s.built = filepath.Join(dir, "data")
	digests, err := os.ReadFile(filepath.Join(dir, "digests.json"))
	require.NoError(b, err)
	require.NoError(b, json.Unmarshal(digests, &s.digests))
	return s
}

// reset starts the server as it was when just filled.
func (s *postgresSource) reset(t harness.T) {
	s.Server.Crash(t)
	mirror(t, s.built, s.Server.Dir)
	s.Server.Start(t)
}

func (s *postgresSource) title(what string) string {
	return fmt.Sprintf("PostgreSQL %d, %s", s.Server.Programs.Version, what)
}

// urlBy returns the source's URL by way of a path.
func (s *postgresSource) urlBy(p path) string {
	return strings.Replace(s.URL(), s.Server.Addr(), p.addr, 1)
}

func serverParty(t harness.T, name string, server *pgtest.Server) party {
	text, err := os.ReadFile(filepath.Join(server.Dir, "postmaster.pid"))
	require.NoError(t, err)
	p := party{name: name + " server"}
	_, err = fmt.Sscan(string(text), &p.pid)
	require.NoError(t, err)
	return p
}
