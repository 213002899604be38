package journal

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/replication/stream"
)

// Open opens the journal in a directory, making it if need be.
//
// A journal that is damaged at its end cannot say where it stopped. It is
// logged and opens empty, which costs standbys a resync and skips nothing.
// One that is unreadable or of a newer format is an error.
func Open(opts Options) (*Journal, error) {
	opts.Files = cmp.Or(opts.Files, disk.System())
	if err := opts.Files.MakeDir(opts.Dir); err != nil {
		return nil, fmt.Errorf("open the journal: %w", err)
	}
	j := &Journal{opts: opts, pins: map[*Pin]stream.Offset{}, unchecked: roomStep}
	j.keep = j.NewPin(Firm)
	err := j.recover()
	if errors.Is(err, stream.ErrCorrupt) {
		opts.Logger.Error("discarding a damaged journal", "error", err)
		j.segments, j.head, j.tail, err = nil, stream.Commit{}, stream.Position{}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("open the journal: %w", err)
	}
	return j, nil
}

func (j *Journal) recover() error {
	paths, err := j.segmentPaths()
	if err != nil || len(paths) == 0 {
		return err
	}
	var synced stream.Offset
	for i, path := range paths {
		var s segment
		s, synced, err = j.readSegment(path)
		if errors.Is(err, stream.ErrCorrupt) && i+1 < len(paths) {
			j.opts.Logger.Error("discarding a damaged part of the journal", "error", err)
			j.segments = nil
			if err := j.removeAll(paths[:i+1]); err != nil {
				return err
			}
			continue
		}
		if err != nil {
			return err
		}
		j.segments = append(j.segments, s)
	}

	last := j.segments[len(j.segments)-1]
	if j.head, j.tail, err = j.scanSegment(last, synced); err != nil {
		return err
	}
	if j.head.Mark == nil && len(j.segments) > 1 {
		// The engine resumes from the last mark, which is in the segment before.
		if j.head, _, err = j.scanSegment(j.segments[len(j.segments)-2], last.base.Offset); err != nil {
			return err
		}
		if j.head.Position != last.base {
			return fmt.Errorf("%w: %s does not continue the segment before it", stream.ErrCorrupt, last.path)
		}
	}

	file, err := j.opts.Files.Open(last.path, os.O_RDWR)
	if err != nil {
		return err
	}
	// What a killed process wrote may be in the page cache alone, and so may the name.
	if err := errors.Join(file.Truncate(last.fileOffset(j.tail.Offset)), file.Sync(), j.opts.Files.SyncDir(j.opts.Dir)); err != nil {
		return errors.Join(err, file.Close())
	}
	j.file, j.durable = file, j.head
	return nil
}

// scanSegment returns the last commit of a segment and the end of its last
// good batch, which must not be before the offset that was synced.
func (j *Journal) scanSegment(s segment, synced stream.Offset) (head stream.Commit, tail stream.Position, err error) {
	sc, err := j.openScanner(s, s.base)
	if err != nil {
		return head, tail, err
	}
	defer func() { err = errors.Join(err, sc.close()) }()
	size, err := sc.file.Size()
	if err != nil {
		return head, tail, err
	}
	end := s.base.Offset + stream.Offset(size-segmentHeaderSize)

	head.Position = s.base
	for sc.at.Offset < end {
		from := sc.at
		b, err := sc.next(end)
		if errors.Is(err, errBadBatch) {
			break
		}
		if err != nil {
			return head, tail, err
		}
		if b.commits() {
			head = b.commit(from)
		}
	}
	if sc.at.Offset < synced {
		return head, tail, fmt.Errorf("%w: %s is good up to offset %d, but was synced up to %d",
			stream.ErrCorrupt, s.path, sc.at.Offset, synced)
	}
	return head, sc.at, nil
}

// removeAll removes files in order, so that an interruption leaves no hole.
func (j *Journal) removeAll(paths []string) error {
	for _, path := range paths {
		if err := j.opts.Files.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}
