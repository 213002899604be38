package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/check"
	"github.com/replagent/replagent/internal/config"
	"github.com/replagent/replagent/internal/postgres"
	"github.com/replagent/replagent/internal/sqlite"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
)

// The engines, by the names that the node record and the hello give them.
const (
	engineSQLite   = "sqlite"
	enginePostgres = "postgres"
	engineWitness  = "witness"
)

// database is an engine at work, in whichever role its node has.
type database interface {
	replication.Engine
	io.Closer
}

// engine is one kind of database. Only this file knows which there are.
type engine interface {
	name() string
	defaultDataDir() (string, error)
	// file is the database's own file, or empty if a server holds it.
	file() string
	// example is a value of --db for a standby, with no secret in it.
	example() string
	check(ctx context.Context, in engineEnv, role ha.Role) []check.Finding
	open(in engineEnv) database
	// detach removes what the agent put in the database.
	detach(ctx context.Context, in engineEnv) error
}

// engineEnv is what the agent gives an engine beside its settings.
type engineEnv struct {
	dir     string
	cluster stream.ClusterID
	logger  *slog.Logger
	// patient is set when a node that has run before starts again. Its settings
	// have worked, so a server that is down or a full disk is worth waiting for.
	patient bool
	// needed is set when a node starts whose vote the others may be waiting for.
	needed bool
	// starting is set for the checks that run makes.
	starting bool
}

func chooseEngine(cfg config.Config) engine {
	if cfg.HA.Witness {
		return witnessEngine{}
	}
	if cfg.IsPostgres() {
		return postgresEngine{cfg}
	}
	return sqliteEngine{cfg.DB, cfg.Overwrite}
}

// witnessEngine stands in for the database that a witness does not have.
type witnessEngine struct{}

func (witnessEngine) name() string    { return engineWitness }
func (witnessEngine) file() string    { return "" }
func (witnessEngine) example() string { return "" }
func (witnessEngine) defaultDataDir() (string, error) {
	return "", errors.New("a witness needs data_dir")
}
func (witnessEngine) check(context.Context, engineEnv, ha.Role) []check.Finding { return nil }
func (witnessEngine) open(engineEnv) database                                   { return nil }
func (witnessEngine) detach(context.Context, engineEnv) error                   { return nil }

type sqliteEngine struct {
	path      string
	overwrite bool
}

func (sqliteEngine) name() string                      { return engineSQLite }
func (e sqliteEngine) defaultDataDir() (string, error) { return e.path + ".replagent", nil }
func (e sqliteEngine) file() string                    { return e.path }
func (e sqliteEngine) example() string                 { return filepath.Base(e.path) }

// detach has nothing to do, since nothing is added to a SQLite file.
func (sqliteEngine) detach(context.Context, engineEnv) error { return nil }

func (e sqliteEngine) options(in engineEnv) sqlite.Options {
	return sqlite.Options{Path: e.path, Dir: in.dir, Logger: in.logger}
}

func (e sqliteEngine) check(ctx context.Context, in engineEnv, role ha.Role) []check.Finding {
	opts := e.options(in)
	opts.Overwrite = e.overwrite || in.starting // a standby that starts refuses a foreign database itself
	return sqlite.Check(ctx, opts, role)
}

func (e sqliteEngine) open(in engineEnv) database { return sqlite.NewEngine(e.options(in)) }

// Restore rebuilds, as a new file, the state of a SQLite replica that an undo
// file preserves. The agent may be running.
func Restore(ctx context.Context, cfg config.Config, undoFile, to string, unproved bool, logger *slog.Logger) error {
	s, r, err := existingSite(cfg)
	if err != nil {
		return err
	}
	e, ok := s.engine.(sqliteEngine)
	if !ok {
		return errors.New("restore is only for SQLite")
	}
	return sqlite.Restore(ctx, e.options(s.env(r, logger)), undoFile, to, unproved)
}

type postgresEngine struct{ cfg config.Config }

func (postgresEngine) name() string { return enginePostgres }
func (postgresEngine) file() string { return "" }

// example keeps only the database's name: the standby's server is another.
func (e postgresEngine) example() string {
	if u, err := url.Parse(e.cfg.DB); err == nil && len(u.Path) > 1 && !strings.Contains(u.Path, "@") {
		return "postgres://" + u.EscapedPath()
	}
	return "postgres:///DATABASE"
}

func (e postgresEngine) defaultDataDir() (string, error) {
	identity, err := postgres.Identity(e.cfg.DB)
	if err != nil {
		return "", &config.Error{Where: "db", Problem: err.Error()}
	}
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", &config.Error{Problem: fmt.Sprintf("data_dir has no default (%v): set it", err)}
		}
		state = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(state, "replagent", identity), nil
}

func (e postgresEngine) options(in engineEnv) postgres.Options {
	tables := e.cfg.Tables
	return postgres.Options{
		URL: e.cfg.DB, Dir: in.dir, Cluster: in.cluster, Logger: in.logger, Overwrite: e.cfg.Overwrite,
		Include: tables.Include, Exclude: tables.Exclude, SkipLargeObjects: tables.SkipLargeObjects,
		AutoFailover: e.cfg.HA.Failover == config.FailoverAuto && !in.needed,
	}
}

func (e postgresEngine) check(ctx context.Context, in engineEnv, role ha.Role) []check.Finding {
	findings := postgres.Check(ctx, e.options(in), role)
	for i, f := range findings {
		if in.patient && postgres.Unreachable(f) {
			findings[i].Level = check.Note
		}
	}
	return findings
}

func (e postgresEngine) open(in engineEnv) database { return postgres.NewEngine(e.options(in)) }

func (e postgresEngine) detach(ctx context.Context, in engineEnv) error {
	return postgres.Detach(ctx, e.options(in))
}
