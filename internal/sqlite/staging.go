package sqlite

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/sys"
	"github.com/replagent/replagent/watchdog"
)

// staging is the file that a copy is assembled in. No reader knows of it, so
// it is written directly.
type staging struct {
	file   *os.File
	layout layout

	mu    sync.Mutex
	table *page.Table
}

// stagingPath is beside the database, so that a rename can put it in place.
func stagingPath(database string) string { return live.RealPath(database) + ".replagent-staging" }

// openStaging opens or creates the file, and hashes what it holds.
func openStaging(ctx context.Context, database string, l layout, work *watchdog.Work) (*staging, error) {
	file, err := openPrivate(stagingPath(database), os.O_CREATE)
	if err != nil {
		return nil, err
	}
	s := &staging{file: file, layout: l}
	info, err := file.Stat()
	if err == nil {
		s.table, err = live.FileImage(file, l.Start.Size, l.Start.Size.Count(info.Size())).Hash(ctx, work)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return s, nil
}

// openPrivate opens a file in the application's directory, where a link could
// lead anywhere that the agent may write.
func openPrivate(path string, flags int) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|sys.NoFollow|flags, 0o600)
}

// write stores a chunk that belongs between pages low and high, and returns
// where in the file it went.
func (s *staging) write(chunk []byte, low, high page.Number) (sys.Range, error) {
	size := s.layout.Start.Size
	if len(chunk) <= page.NumberSize || (len(chunk)-page.NumberSize)%int(size) != 0 {
		return sys.Range{}, fmt.Errorf("a chunk of %d bytes does not hold whole pages of %d", len(chunk), size)
	}
	first, data := page.Number(binary.BigEndian.Uint32(chunk)), chunk[page.NumberSize:]
	if first < low || first > high || size.Count(int64(len(data))) > high-first+1 {
		return sys.Range{}, fmt.Errorf("a chunk from page %d is outside pages %d to %d", first, low, high)
	}
	written := sys.Range{Start: size.Offset(first), Length: int64(len(data))}
	if _, err := s.file.WriteAt(data, written.Start); err != nil {
		return sys.Range{}, err
	}
	for n := first; len(data) > 0; n, data = n+1, data[size:] {
		hash := s.table.Hash(n, data[:size])
		s.mu.Lock()
		s.table.Set(n, hash)
		s.mu.Unlock()
	}
	return written, nil
}

func (s *staging) room(need int64) error { return disk.Room(filepath.Dir(s.file.Name()), need) }

func (s *staging) image() *live.Image { return live.FileImage(s.file, s.table.Size(), s.table.Pages()) }

// rename makes the file the database, where there is none. Replaced is the file
// that was there, or nil.
func (s *staging) rename(database string, replaced fs.FileInfo) error {
	if err := s.disown(replaced); err != nil {
		return err
	}
	// SQLite would play what an earlier database left behind into this one.
	for _, suffix := range []string{live.WALSuffix, live.SHMSuffix, live.JournalSuffix} {
		if err := os.Remove(database + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// The agent must be able to write it, whatever the primary's bits are.
	if err := s.file.Chmod(s.layout.Mode.Perm() | 0o600); err != nil {
		return err
	}
	if err := sys.RenameNew(s.file.Name(), database); err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(database))
}

// disown gives a file of root's to the owner of the one that it replaces, or
// else of its directory, so that the application can open it.
func (s *staging) disown(model fs.FileInfo) (err error) {
	if os.Geteuid() != 0 {
		return nil
	}
	if model == nil {
		if model, err = os.Stat(filepath.Dir(s.file.Name())); err != nil {
			return err
		}
	}
	owner := sys.InodeOf(model)
	// Root may lack the right, in a container.
	if err := s.file.Chown(owner.UID, owner.GID); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}
