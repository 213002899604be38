package agent

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"path/filepath"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/check"
	"github.com/replagent/replagent/internal/config"
	"github.com/replagent/replagent/internal/sqlite"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
)

// The engines, by the names that the node record and the hello give them.
const (
	engineSQLite   = "sqlite"
	enginePostgres = "postgres"
)

type source interface {
	replication.Source
	io.Closer
}

type target interface {
	replication.Target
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
	openSource(ctx context.Context, in engineEnv) (source, error)
	openTarget(ctx context.Context, in engineEnv) (target, error)
	// detach removes what the agent put in the database.
	detach(ctx context.Context, in engineEnv) error
}

// engineEnv is what the agent gives an engine beside its settings.
type engineEnv struct {
	dir     string
	cluster stream.ClusterID
	logger  *slog.Logger
}

func chooseEngine(cfg config.Config) engine {
	if cfg.IsPostgres() {
		return nil
	}
	return sqliteEngine{cfg.DB}
}

type sqliteEngine struct{ path string }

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
	return sqlite.Check(ctx, e.options(in), role)
}

func (e sqliteEngine) openSource(ctx context.Context, in engineEnv) (source, error) {
	return sqlite.OpenSource(ctx, e.options(in))
}

func (e sqliteEngine) openTarget(ctx context.Context, in engineEnv) (target, error) {
	return sqlite.OpenTarget(ctx, e.options(in))
}

// Restore rebuilds, as a new file, the state of a SQLite replica that an undo
// file preserves. The agent may be running.
func Restore(ctx context.Context, cfg config.Config, undoFile, to string, logger *slog.Logger) error {
	s, r, err := existingSite(cfg)
	if err != nil {
		return err
	}
	e, ok := s.engine.(sqliteEngine)
	if !ok {
		return errors.New("restore is only for SQLite")
	}
	return sqlite.Restore(ctx, e.options(s.env(r, logger)), undoFile, to)
}
