package standby

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/watchdog"
)

// A dump is named after its time and reason, and has another name until it is whole.
const (
	asideFolder = "set-aside"
	asideTime   = "20060102T150405.000Z"
	asideSuffix = ".dump"
	asidePart   = "unfinished"
)

// aside keeps dumps of what copies have replaced. The agent never deletes one.
type aside struct {
	dir   string
	mu    sync.Mutex
	dumps []replication.SetAside
}

func openAside(dir string) (*aside, error) {
	a := &aside{dir: filepath.Join(dir, asideFolder)}
	return a, a.scan()
}

func (a *aside) list() []replication.SetAside {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.dumps)
}

func (a *aside) scan() error {
	files, err := os.ReadDir(a.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("list what is set aside: %w", err)
	}
	var dumps []replication.SetAside
	for _, file := range files {
		stamp, reason, _ := strings.Cut(strings.TrimSuffix(file.Name(), asideSuffix), "-")
		if at, err := time.Parse(asideTime, stamp); err == nil {
			dumps = append(dumps, replication.SetAside{Path: filepath.Join(a.dir, file.Name()), Reason: reason, Time: at})
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.dumps = dumps
	return nil
}

// dump saves the whole database, durably, in pg_dump's custom format.
func (a *aside) dump(ctx context.Context, db *server.DB, why copy.Reason, log *slog.Logger, work *watchdog.Work) error {
	if err := os.MkdirAll(a.dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(a.dir, asidePart), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	out := &meteredFile{Writer: file, dir: a.dir, work: work}
	if err := db.Dump(ctx, out, "--format=custom", "--compress=1", "--exclude-schema="+server.Name); err != nil {
		return errors.Join(out.err, err)
	}
	path := filepath.Join(a.dir, time.Now().UTC().Format(asideTime)+"-"+string(why)+asideSuffix)
	if err := file.Sync(); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	for _, dir := range []string{a.dir, filepath.Dir(a.dir)} {
		if err := syncDir(dir); err != nil {
			return err
		}
	}
	log.Warn("set the database aside before replacing it: pg_restore reads the file", "path", path, "reason", string(why))
	return a.scan()
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// meteredFile counts what is written as work, and leaves the application its room on the disk.
type meteredFile struct {
	io.Writer
	dir  string
	work *watchdog.Work
	// err is kept, since all that pg_dump learns of it is a broken pipe.
	err error
}

func (f *meteredFile) Write(p []byte) (n int, err error) {
	if f.err = disk.Room(f.dir, int64(len(p))); f.err == nil {
		n, f.err = f.Writer.Write(p)
	}
	f.work.Advance(uint64(n))
	return n, f.err
}
