package standby

import (
	"bufio"
	"cmp"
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

	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/watchdog"
)

// A dump or a folder of rows is named after its time and reason. A file has another name until it is whole.
const (
	asideFolder = "set-aside"
	asideTime   = "20060102T150405.000Z"
	asideSuffix = ".dump"
	asidePart   = "unfinished"
	maxFileName = 200
)

// aside keeps what copies have replaced. The agent never deletes any of it.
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

// dump saves the database, less what the options leave out, in pg_dump's custom format.
func (a *aside) dump(ctx context.Context, db *server.DB, why copy.Reason, log *slog.Logger, work *watchdog.Work, options ...string) error {
	path := a.path(time.Now(), why) + asideSuffix
	if err := a.save(path, work, func(out io.Writer) error {
		return db.Dump(ctx, out, append(options, "--format=custom", "--compress=1", "--exclude-schema="+server.Name)...)
	}); err != nil {
		return err
	}
	log.Warn("set data aside before replacing it: pg_restore reads the file", "path", path, "reason", string(why))
	return nil
}

// rows saves what a resync removes from one table, in a folder that its tables share.
func (a *aside) rows(r *resync, table schema.Name, log *slog.Logger, work *watchdog.Work, write func(io.Writer) error) error {
	escape := strings.NewReplacer("%", "%25", "/", "%2F", ".", "%2E").Replace
	name := escape(table.Schema) + "." + escape(table.Table)
	if len(name) > maxFileName {
		name = fmt.Sprintf("%s-%x", name[:maxFileName], xxh3.HashString(name))
	}
	path := filepath.Join(a.path(r.Began, r.Reason), name+".csv")
	if err := a.save(path, work, write); err != nil {
		return err
	}
	log.Warn("set rows aside before replacing them", "path", path, "reason", string(r.Reason))
	return nil
}

func (a *aside) path(at time.Time, why copy.Reason) string {
	return filepath.Join(a.dir, at.UTC().Format(asideTime)+"-"+string(why))
}

// save makes a file durably, and whole or not at all.
func (a *aside) save(path string, work *watchdog.Work, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(a.dir, asidePart), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	metered := &meteredFile{Writer: file, dir: a.dir, work: work}
	out := bufio.NewWriterSize(metered, copy.ChunkSize)
	if err := errors.Join(write(out), out.Flush()); err != nil {
		return cmp.Or(metered.err, err)
	}
	if err := file.Sync(); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	for _, dir := range []string{filepath.Dir(path), a.dir, filepath.Dir(a.dir)} {
		if err := disk.SyncDir(dir); err != nil {
			return err
		}
	}
	return a.scan()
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
