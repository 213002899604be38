package journal

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/replication/stream"
)

// readAhead is the most that a scanner reads at once.
const readAhead = 4 * MaxBatch

// errBadBatch tells bad bytes from a failure to read them.
var errBadBatch = errors.New("bad batch")

// scanner reads and checks the batches of one segment. It has a descriptor of
// its own, so trimming the segment does not cut it off.
type scanner struct {
	segment segment
	file    disk.File
	at      stream.Position
	buf     []byte
	unread  []byte // the part of buf that follows at
}

func (j *Journal) openScanner(s segment, at stream.Position) (*scanner, error) {
	file, err := j.opts.Files.Open(s.path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	return &scanner{segment: s, file: file, at: at}, nil
}

func (s *scanner) close() error { return s.file.Close() }

// buffered reports whether the next batch is already in memory.
func (s *scanner) buffered() bool {
	if len(s.unread) < batchHeaderSize {
		return false
	}
	size, err := batch(s.unread).size()
	return err == nil && size <= len(s.unread)
}

// next returns the next batch, which is valid until a call that is not
// buffered. It reads nothing from end on, since those bytes may yet change.
func (s *scanner) next(end stream.Offset) (batch, error) {
	if !s.buffered() {
		want := int(min(end-s.at.Offset, readAhead))
		if want > cap(s.buf) {
			s.buf = make([]byte, want)
		}
		n, err := s.file.ReadAt(s.buf[:want], s.segment.fileOffset(s.at.Offset))
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		s.unread = s.buf[:n]
	}
	b, err := cutBatch(s.unread, s.at)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errBadBatch, err)
	}
	s.unread, s.at = s.unread[len(b):], b.end(s.at)
	return b, nil
}

// peekCommit finds the commit of the transaction that begins with the next
// batch, by hopping from header to header.
func (s *scanner) peekCommit(end stream.Offset) (stream.Commit, error) {
	buf := make([]byte, MaxBatch+hashSize)
	for at := s.at; at.Offset < end; {
		// The hash before a batch is its seed, and lets it be checked alone.
		header := buf[:hashSize+batchHeaderSize]
		offset := s.segment.fileOffset(at.Offset) - hashSize
		if _, err := s.file.ReadAt(header, offset); err != nil {
			return stream.Commit{}, shortIsBad(err)
		}
		size, err := batch(header[hashSize:]).size()
		if err != nil {
			return stream.Commit{}, fmt.Errorf("%w: %w", errBadBatch, err)
		}
		if !batch(header[hashSize:]).commits() {
			at.Offset += stream.Offset(size)
			continue
		}
		if _, err := s.file.ReadAt(buf[:hashSize+size], offset); err != nil {
			return stream.Commit{}, shortIsBad(err)
		}
		if at.Offset != s.at.Offset {
			at.Hash = hashAt(buf)
		}
		b, err := cutBatch(buf[hashSize:], at)
		if err != nil {
			return stream.Commit{}, fmt.Errorf("%w: %w", errBadBatch, err)
		}
		return b.commit(at), nil
	}
	return stream.Commit{}, fmt.Errorf("%w: the transaction after %s has no end", errBadBatch, s.at)
}

func shortIsBad(err error) error {
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: the file is cut short", errBadBatch)
	}
	return err
}
