package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/replagent/replagent/internal/check"
	"github.com/replagent/replagent/internal/config"
	"github.com/replagent/replagent/replication"
)

// Detached says what is left after [Detach].
type Detached struct {
	// DataDir is empty if the database had none on this host.
	DataDir string
	// Kept is the engine's old folder, which may hold data that was set aside.
	// It is empty if there was nothing in it.
	Kept string
}

// Detach undoes what the agent put in its database, and makes the data
// directory forget it. The agent must be stopped. The token file stays.
func Detach(ctx context.Context, cfg config.Config, logger *slog.Logger) (done Detached, err error) {
	s, r, err := existingSite(cfg)
	if e := chooseEngine(cfg); errors.Is(err, errNoNode) && cfg.DB != "" && e.file() == "" {
		// A server keeps its WAL for an agent whose data directory is long lost.
		return Detached{}, e.detach(ctx, engineEnv{logger: logger})
	}
	if err != nil {
		return Detached{}, err
	}
	if err := check.Err(s.checkLocks()); err != nil {
		return Detached{}, err
	}
	release, err := s.lock()
	if err != nil {
		return Detached{}, err
	}
	defer func() { err = errors.Join(err, release()) }()
	kept, err := s.forget(ctx, r, logger)
	return Detached{s.DataDir, kept}, err
}

// forget ends a node's claim on its database. The record goes last, so that an
// interrupted call can be made again.
func (s site) forget(ctx context.Context, r record, logger *slog.Logger) (kept string, err error) {
	env := s.env(r, logger)
	if err := s.engine.detach(ctx, env); err != nil {
		return "", fmt.Errorf("detach the database: %w", err)
	}
	if err := replication.Forget(s.DataDir); err != nil {
		return "", err
	}
	// Remove succeeds only on an empty folder.
	if os.Remove(env.dir) != nil && exists(env.dir) {
		kept = fmt.Sprintf("%s.detached-%s-%.8s", env.dir, time.Now().UTC().Format("20060102T150405Z"), rand.Text())
		if err := os.Rename(env.dir, kept); err != nil {
			return "", err
		}
	}
	return kept, os.Remove(s.path(recordName))
}
