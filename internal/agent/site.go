package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/config"
	"github.com/replagent/replagent/internal/lockfile"
)

// The files of a data directory, beside the admin socket and the engine's folder.
const (
	recordName  = "node.json"
	tokenName   = "token"
	lockName    = "lock"
	journalName = "journal"
)

const (
	// dbLockSuffix names the lock beside a database file. The file itself is
	// never opened here: closing it would drop SQLite's locks.
	dbLockSuffix = ".replagent-lock"
	// maxLinks is the kernel's limit on a chain of symbolic links.
	maxLinks = 40
)

var errNoNode = errors.New("not an agent's data directory")

// site is a node's settings with its engine chosen and its paths filled in.
type site struct {
	config.Config
	engine engine
}

func newSite(cfg config.Config) (site, error) {
	s := site{cfg, chooseEngine(cfg)}
	if s.DataDir == "" {
		var err error
		if s.DataDir, err = s.engine.defaultDataDir(); err != nil {
			return site{}, err
		}
	}
	s.TokenFile = cmp.Or(s.TokenFile, s.path(tokenName))
	return s, nil
}

// startingSite is newSite for a node that is to run, whose stored state may
// have given it another role than its settings would.
func startingSite(cfg config.Config) (site, error) {
	s, err := newSite(cfg)
	if err != nil {
		return site{}, err
	}
	r, err := readRecord(s.DataDir)
	if err != nil {
		r = record{} // The checks say what is wrong with it.
	}
	if s.Overwrite && len(s.Follow) == 0 && !r.settled {
		return site{}, &config.Error{Problem: "overwrite is only for a standby: set follow too, or remove it"}
	}
	if s.Listen == "" && r.roleUnder(s) == ha.RolePrimary {
		s.Listen = config.DefaultListen
	}
	return s, nil
}

// FindDataDir returns the data directory of the agent that DataDir or DB names.
func FindDataDir(cfg config.Config) (string, error) {
	s, err := newSite(cfg)
	if err != nil {
		return "", err
	}
	if cfg.DataDir == "" && s.engine.file() != "" {
		if held, ok := errors.AsType[*lockfile.HeldError](lockfile.Probe(s.dbLock())); ok && held.DataDir != "" {
			return held.DataDir, nil
		}
	}
	return s.DataDir, nil
}

// existingSite returns a node that has run before. Its record supplies a
// database file that the settings leave out.
func existingSite(cfg config.Config) (site, record, error) {
	var err error
	if cfg.DataDir, err = FindDataDir(cfg); err != nil {
		return site{}, record{}, err
	}
	r, err := readRecord(cfg.DataDir)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s is %w: give the --data-dir or --config that it ran with", cfg.DataDir, errNoNode)
	}
	if err != nil {
		return site{}, record{}, err
	}
	cfg.HA.Witness = r.Engine == engineWitness && cfg.DB == ""
	if cfg.DB = cmp.Or(cfg.DB, r.fileFrom(cfg.DataDir)); cfg.DB == "" && !cfg.HA.Witness {
		return site{}, record{}, &config.Error{Problem: "db is not set: give --db the database's URL"}
	}
	s, err := newSite(cfg)
	if err != nil {
		return site{}, record{}, err
	}
	return s, r, s.sameDatabase(r)
}

func (s site) path(name string) string { return filepath.Join(s.DataDir, name) }

func (s site) env(r record, logger *slog.Logger) engineEnv {
	return engineEnv{dir: s.path(s.engine.name()), cluster: r.Cluster, logger: logger}
}

func (s site) dbLock() string { return resolveLinks(s.engine.file()) + dbLockSuffix }

// locks lists the lock files that an agent holds. A server's database is
// locked by its engine.
func (s site) locks() []lockable {
	dir := lockable{"data directory", s.DataDir, s.path(lockName)}
	if s.engine.file() == "" {
		return []lockable{dir}
	}
	return []lockable{{"database", s.engine.file(), s.dbLock()}, dir}
}

type lockable struct{ subject, name, path string }

// lock takes every lock, or none. It creates the data directory only once the
// database is known to be free.
func (s site) lock() (release func() error, err error) {
	var held []*lockfile.Lock
	release = func() (err error) {
		for _, lock := range held {
			err = errors.Join(err, lock.Release())
		}
		return err
	}
	for _, l := range s.locks() {
		if l.name == s.DataDir {
			if err := makePrivate(s.DataDir); err != nil {
				return nil, errors.Join(err, release())
			}
		}
		lock, err := lockfile.Acquire(l.path, s.DataDir)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("lock %s %s: %w", l.subject, l.name, err), release())
		}
		held = append(held, lock)
	}
	return release, nil
}

// makePrivate creates a directory for its owner alone. One that exists and has
// files in it may be shared with other programs, and keeps its mode.
func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("create the data directory: %w", err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil || len(entries) > 0 {
		return err
	}
	// A mounted volume may belong to another user. What goes in it is private anyway.
	if err := os.Chmod(dir, 0o700); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

// resolveLinks follows symbolic links to where a file is, or will be once it
// is created, as far as they can be read.
func resolveLinks(path string) string {
	for range maxLinks {
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir)
		if err != nil {
			break
		}
		path = filepath.Join(dir, name)
		next, err := os.Readlink(path)
		if err != nil {
			break
		}
		if path = next; !filepath.IsAbs(next) {
			path = dir + string(filepath.Separator) + next
		}
	}
	return path
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
