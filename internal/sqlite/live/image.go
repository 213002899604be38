package live

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/sys"
	"github.com/replagent/replagent/internal/sqlite/wal"
	"github.com/replagent/replagent/watchdog"
)

// blockBytes is how much of a file is read at once.
const blockBytes = 256 << 10

// Image is a database at one commit: its file, overlaid with its WAL. It is
// valid while the caller keeps the log from starting again, and later commits
// from reaching the file.
type Image struct {
	Size   page.Size
	Pages  page.Number
	Header page.Header
	// Frames tells which pages come from the WAL.
	Frames wal.Frames

	file *os.File
	log  *wal.Log
}

// RawImage returns the first pages of the database as of head, whatever its header says.
func (db *DB) RawImage(head wal.Head, pages page.Number, work *watchdog.Work) (*Image, error) {
	image := &Image{Size: db.Size, Pages: pages, file: db.File, log: wal.NewLog(db.WAL, db.Size)}
	run, err := image.log.Scan(wal.Head{}, head, work.Advance)
	image.Frames.Add(run)
	return image, err
}

// Image returns the database as of head.
func (db *DB) Image(head wal.Head, work *watchdog.Work) (*Image, error) {
	image, err := db.RawImage(head, head.Pages, work)
	if err != nil {
		return nil, err
	}
	if head.Frame == 0 {
		info, err := db.File.Stat()
		if err != nil {
			return nil, err
		}
		image.Pages = db.Size.Count(info.Size())
	}
	first := make([]byte, db.Size)
	if err := image.Read(1, first); err != nil {
		return nil, err
	}
	if image.Header, err = page.ParseHeader(first); err != nil {
		return nil, fmt.Errorf("%s is %w", db.path, err)
	}
	if image.Header.Size != db.Size {
		return nil, fmt.Errorf("%s %w", db.path, ErrOverwritten)
	}
	if image.Header.Pages > image.Pages {
		return nil, image.missing(image.Pages + 1)
	}
	image.Pages = image.Header.Length(image.Pages)
	return image, nil
}

// FileImage returns the first pages of a file that has no WAL.
func FileImage(file *os.File, size page.Size, pages page.Number) *Image {
	return &Image{Size: size, Pages: pages, file: file}
}

// Read reads consecutive pages, from first on.
func (im *Image) Read(first page.Number, into []byte) error {
	stored, err := im.file.ReadAt(into, im.Size.Offset(first))
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	size := int(im.Size)
	for n, at := first, 0; at < len(into); n, at = n+1, at+size {
		data := into[at : at+size]
		if frame := im.Frames.Get(n); frame != 0 {
			if err := im.log.ReadPage(frame, data); err != nil {
				return err
			}
		} else if n == im.Size.LockPage() {
			clear(data)
		} else if at+size > stored {
			return im.missing(n)
		}
	}
	return nil
}

func (im *Image) missing(n page.Number) error {
	return fmt.Errorf("%s is %w, or one cut short: page %d is missing", im.file.Name(), page.ErrNotDatabase, n)
}

// Each visits every page in order, but for the lock page.
func (im *Image) Each(ctx context.Context, work *watchdog.Work, visit page.Visitor) error {
	return im.eachBlock(ctx, work, func(first page.Number, block []byte) error {
		for n := first; len(block) > 0; n, block = n+1, block[im.Size:] {
			if n == im.Size.LockPage() {
				continue
			}
			if err := visit(n, block[:im.Size]); err != nil {
				return err
			}
		}
		return nil
	})
}

// Hash returns the hashes of all pages.
func (im *Image) Hash(ctx context.Context, work *watchdog.Work) (*page.Table, error) {
	table := page.NewTable(im.Size)
	table.Resize(im.Pages)
	return table, im.Each(ctx, work, func(n page.Number, data []byte) error {
		table.Put(n, data)
		return nil
	})
}

// CopyTo makes an empty file a whole database of its own. It does not sync it.
func (im *Image) CopyTo(ctx context.Context, to *os.File, work *watchdog.Work) error {
	if err := disk.Room(filepath.Dir(to.Name()), im.Size.Bytes(im.Pages)); err != nil {
		return err
	}
	return im.eachBlock(ctx, work, func(first page.Number, block []byte) error {
		start := im.Size.Offset(first)
		_, err := to.WriteAt(block, start)
		if end := start + int64(len(block)); end%sys.WritebackBytes == 0 {
			sys.StartWriteback(to, sys.Range{Start: end - sys.WritebackBytes, Length: sys.WritebackBytes})
		}
		return err
	})
}

func (im *Image) eachBlock(ctx context.Context, work *watchdog.Work, visit page.Visitor) error {
	buffer := make([]byte, blockBytes)
	for done := page.Number(0); done < im.Pages; {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		count := min(im.Size.Count(blockBytes), im.Pages-done)
		block := buffer[:im.Size.Bytes(count)]
		if err := im.Read(done+1, block); err != nil {
			return err
		}
		if err := visit(done+1, block); err != nil {
			return err
		}
		done += count
		work.Advance(uint64(count))
	}
	return nil
}
