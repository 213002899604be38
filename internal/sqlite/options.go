package sqlite

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
)

// Options says which database to work on.
type Options struct {
	// Path is the database file.
	Path string
	// Dir is the engine's own folder inside the data directory.
	Dir    string
	Logger *slog.Logger
	// Overwrite tells Check that a foreign database in a standby's place is no problem.
	Overwrite bool
}

// withDefaults returns options that don't depend on the working directory.
func (o Options) withDefaults() (Options, error) {
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	var err error
	if o.Path, err = filepath.Abs(o.Path); err == nil {
		o.Dir, err = filepath.Abs(o.Dir)
	}
	return o, err
}

func (o Options) makeDir() error {
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return fmt.Errorf("create the engine's folder: %w", err)
	}
	return errors.Join(removeUnfinished(filepath.Join(o.Dir, hashesFile)), removeUnfinished(o.recordPath()), removeUnfinished(o.damagePath()))
}
