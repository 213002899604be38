package undo

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/sqlite/page"
)

const (
	lifetime    = 24 * time.Hour
	bufferBytes = 256 << 10
	suffix      = ".undo"
)

// Chain is the undo files in a folder. It is not safe for concurrent use.
type Chain struct {
	dir    string
	logger *slog.Logger
	// files is oldest first, and the last is open for appending.
	files []File

	file    *os.File
	end     int64
	pending []byte
	saved   []uint64 // a bit for each page
	// owed is set from Begin until the next Flush. Until then the pre-images
	// are the reason for the file, and a full disk is an error.
	owed bool
}

// Open opens the chain in dir, which need not exist.
func Open(dir string, logger *slog.Logger) (*Chain, error) {
	files, err := list(dir, func(path string, cause error) error {
		// A kill can leave a file without its header, and so with nothing in it.
		logger.Warn("ignoring an undo file", "path", path, "cause", cause)
		return os.Rename(path, path+".damaged")
	})
	if err != nil {
		return nil, err
	}
	c := &Chain{dir: dir, logger: logger, files: files}
	if len(files) == 0 {
		return c, nil
	}
	return c, c.resume()
}

func list(dir string, damaged func(path string, cause error) error) ([]File, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var files []File
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), suffix) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		file, err := describe(path)
		if err == nil {
			files = append(files, file)
		} else if errors.Is(err, errDamaged) {
			err = damaged(path, err)
		}
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// resume opens the last file for appending.
func (c *Chain) resume() (err error) {
	last := c.files[len(c.files)-1]
	c.saved = make([]uint64, last.State.Pages/64+1)
	c.end, err = last.each(func(n page.Number, _ []byte) error {
		c.note(n)
		return nil
	})
	if err != nil {
		return err
	}
	if c.file, err = os.OpenFile(last.Path, os.O_WRONLY, 0); err != nil {
		return err
	}
	return c.file.Truncate(c.end)
}

func (c *Chain) note(n page.Number) { c.saved[n/64] |= 1 << (n % 64) }

// Files returns the files, oldest first.
func (c *Chain) Files() []File { return slices.Clone(c.files) }

// Begin starts a file that leads back to state, which is the replica's now.
func (c *Chain) Begin(state page.State, reason string, now time.Time) error {
	var number uint64
	if len(c.files) > 0 {
		last := c.files[len(c.files)-1]
		if c.owed && last.State == state {
			return nil // an attempt that failed began it
		}
		number, _ = strconv.ParseUint(strings.TrimSuffix(filepath.Base(last.Path), suffix), 10, 64)
	}
	line, err := json.Marshal(header{Version: version, Time: now.UTC(), Reason: reason, State: state})
	if err != nil {
		return err
	}
	if err := errors.Join(c.Sync(), os.MkdirAll(c.dir, 0o700)); err != nil {
		return err
	}
	if err := disk.Room(c.dir, bufferBytes); err != nil {
		return err
	}
	path := filepath.Join(c.dir, fmt.Sprintf("%08d%s", number+1, suffix))
	// Whoever deleted an earlier file of this name may have left what was beside it.
	if err := remove(path); err != nil {
		return err
	}
	if err := os.WriteFile(path, append(line, '\n'), 0o600); err != nil {
		return err
	}
	file, err := describe(path)
	if err := errors.Join(err, disk.SyncDir(c.dir), c.Close()); err != nil {
		return err
	}
	c.files, c.owed = append(c.files, file), true
	return c.resume()
}

// Wants reports whether a page must be saved before it changes.
func (c *Chain) Wants(size page.Size, n page.Number) bool {
	if c.file == nil {
		return false
	}
	state := c.files[len(c.files)-1].State
	return size == state.Size && n <= state.Pages && n != size.LockPage() && c.saved[n/64]&(1<<(n%64)) == 0
}

// Save records a page that the chain wants.
func (c *Chain) Save(n page.Number, data []byte) error {
	c.pending = appendRecord(c.pending, n, data)
	c.note(n)
	if len(c.pending) < bufferBytes {
		return nil
	}
	return c.write()
}

// Flush must come before the commit that overwrites saved pages. The first
// after Begin also makes them durable.
func (c *Chain) Flush() error {
	if !c.owed {
		return c.write()
	}
	if err := c.Sync(); err != nil {
		return err
	}
	c.owed = false
	return nil
}

// Sync makes what was saved durable.
func (c *Chain) Sync() error {
	if err := c.write(); err != nil || c.file == nil {
		return err
	}
	return c.file.Sync()
}

// write stores what is pending. Rather than fill the disk or stop the replica,
// it gives up files, oldest first.
func (c *Chain) write() error {
	for len(c.pending) > 0 {
		err := disk.Room(c.dir, int64(len(c.pending)))
		if errors.Is(err, disk.ErrFull) && (len(c.files) > 1 || !c.owed) {
			c.logger.Warn("deleting an undo file early to spare the disk", "path", c.files[0].Path)
			if err := c.dropOldest(); err != nil {
				return err
			}
			continue
		}
		if err == nil {
			_, err = c.file.WriteAt(c.pending, c.end)
		}
		if err != nil {
			return fmt.Errorf("save the pages that are about to be overwritten: %w", err)
		}
		c.end, c.pending = c.end+int64(len(c.pending)), c.pending[:0]
	}
	return nil
}

// Expire deletes the files whose time is up. A file that someone else deleted
// takes the older ones with it, since they lead back through it.
func (c *Chain) Expire(now time.Time) error {
	for i := len(c.files) - 1; i >= 0; i-- {
		_, err := os.Stat(c.files[i].Path)
		if !errors.Is(err, fs.ErrNotExist) && now.Before(c.files[i].Expires()) {
			continue
		}
		for range i + 1 {
			if err := c.dropOldest(); err != nil {
				return err
			}
		}
		break
	}
	return nil
}

func (c *Chain) dropOldest() error {
	if err := remove(c.files[0].Path); err != nil {
		return err
	}
	if c.files = c.files[1:]; len(c.files) == 0 {
		return c.Close()
	}
	return nil
}

// remove deletes an undo file, and those beside it.
func remove(path string) error {
	for _, suffix := range []string{"", hashesSuffix, doubtSuffix} {
		if err := os.Remove(path + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Close drops what was saved since the last Flush.
func (c *Chain) Close() error {
	file := c.file
	c.file, c.pending, c.saved, c.owed = nil, nil, nil, false
	if file == nil {
		return nil
	}
	return file.Close()
}
