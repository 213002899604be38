package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/replagent/replagent/internal/sqlite/page"
)

const (
	logMagic    = 0x377f0682 // the lowest bit gives the byte order of checksums
	logHeader   = 32
	frameHeader = 24
	// scanBytes is small enough to stay in the processor's cache.
	scanBytes = 256 << 10
)

// Log reads a -wal file. Only ReadPage is safe for concurrent use.
type Log struct {
	file io.ReaderAt
	size page.Size
	// block and previous are buffers, for frames and for the one before them.
	block, previous []byte
}

// NewLog returns a reader of a log with pages of the given size.
func NewLog(file io.ReaderAt, size page.Size) *Log { return &Log{file: file, size: size} }

// Run is a series of frames that ends with a commit.
type Run struct {
	// First is the number of the first frame, counting from 1.
	First uint32
	// Pages has the page that each frame holds.
	Pages []page.Number
	// Commits counts the transactions. With powersafe overwrite turned off,
	// SQLite pads a commit by repeating its last frame, and Repeats counts the
	// ones among them that may be only that.
	Commits, Repeats uint32
	// Unsigned counts frames that have neither salts nor a checksum. Older
	// versions of SQLite commit such frames after rolling back to a savepoint
	// in a transaction that has outgrown the cache, and go on to read them.
	Unsigned uint32
}

// Explains reports whether the run has exactly the commits between two heads.
func (r Run) Explains(from, to Head) bool {
	rise := to.Change - from.Change
	return rise <= r.Commits && rise >= r.Commits-r.Repeats
}

// Scan checks the frames after from, up to the commit at to, against their
// salts and the checksum chain. If the log has started again in between, it
// begins at frame 1. It calls advance now and then with a number of frames.
func (l *Log) Scan(from, to Head, advance func(frames uint64)) (Run, error) {
	if from.Salts != to.Salts {
		from = Head{}
	}
	run := Run{First: from.Frame + 1}
	if to.Frame < from.Frame || to.Frame > 0 && to.Size != l.size {
		return Run{}, fmt.Errorf("%w: it has become shorter or changed its page size", ErrBroken)
	}
	if to.Frame == 0 {
		return run, nil
	}
	sum := from.Checksum
	if from.Frame == 0 {
		var err error
		if sum, err = l.checkHeader(to); err != nil {
			return Run{}, err
		}
	}
	end := Head{Frame: from.Frame, Checksum: sum, Salts: to.Salts, BigEndian: to.BigEndian}
	if _, err := l.follow(&run, &end, to.Frame, advance); err != nil {
		return Run{}, err
	}
	if end.Frame != to.Frame || end.Checksum != to.Checksum && end.Checksum != (Checksum{}) {
		return Run{}, fmt.Errorf("%w: its frames check out up to %d, and its index goes to %d", ErrBroken, end.Frame, to.Frame)
	}
	return run, nil
}

// follow adds frames to run while they continue the chain at end, up to frame
// limit. It leaves both at the last commit, and reports whether it ran out of file.
func (l *Log) follow(run *Run, end *Head, limit uint32, advance func(uint64)) (exhausted bool, err error) {
	defer func() { run.Pages = run.Pages[:end.Frame+1-run.First] }()
	be, size := binary.BigEndian, l.frameSize()
	sum, previous := end.Checksum, l.previous[:0]
	adrift := false
	for done := end.Frame; done < limit; {
		block, err := l.readFrames(done+1, limit-done)
		if len(block) == 0 {
			return true, err
		}
		advance(uint64(len(block) / size))
		for ; len(block) > 0; block = block[size:] {
			frame := block[:size]
			sum = sum.add(frame[:8], end.BigEndian).add(frame[frameHeader:], end.BigEndian)
			n := page.Number(be.Uint32(frame))
			salts, stored := be.Uint64(frame[8:]), readChecksum(frame[16:], be)
			unsigned := salts == 0 && stored == Checksum{}
			// What the chain goes on from after an unsigned frame is not in the file.
			if n == 0 || !unsigned && (salts != end.Salts || stored != sum && !adrift) {
				return false, nil
			}
			if sum, adrift = stored, unsigned; unsigned {
				run.Unsigned++
			}
			done++
			run.Pages = append(run.Pages, n)
			if be.Uint32(frame[4:]) != 0 {
				end.Frame, end.Checksum, end.Pages = done, sum, page.Number(be.Uint32(frame[4:]))
				run.Commits++
				if bytes.HasPrefix(previous, frame[:8]) && bytes.Equal(previous[frameHeader:], frame[frameHeader:]) {
					run.Repeats++
				}
			}
			previous = frame
		}
		l.previous = append(l.previous[:0], previous...)
		previous = l.previous
	}
	return false, nil
}

// ReadPage reads the page in a frame, unchecked.
func (l *Log) ReadPage(frame uint32, into []byte) error {
	return l.read(into, l.offset(frame)+frameHeader)
}

// Holds reports whether the file is the log that head describes.
func (l *Log) Holds(head Head) bool {
	_, err := l.checkHeader(head)
	return err == nil
}

// checkHeader returns the checksum that frame 1 continues.
func (l *Log) checkHeader(head Head) (Checksum, error) {
	var b [logHeader]byte
	if err := l.read(b[:], 0); err != nil {
		return Checksum{}, err
	}
	be := binary.BigEndian
	sum := Checksum{}.add(b[:24], head.BigEndian)
	if be.Uint32(b[:])&^1 != logMagic || be.Uint32(b[4:]) != formatVersion || be.Uint32(b[8:]) != uint32(l.size) ||
		be.Uint64(b[16:]) != head.Salts || readChecksum(b[24:], be) != sum {
		return Checksum{}, fmt.Errorf("%w: its header does not match its index", ErrBroken)
	}
	return sum, nil
}

// readFrames returns up to count frames, as far as the file goes, valid until the next call.
func (l *Log) readFrames(first, count uint32) ([]byte, error) {
	block := l.buffer()[:int(min(count, uint32(scanBytes/l.frameSize())))*l.frameSize()]
	n, err := l.file.ReadAt(block, l.offset(first))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("read the WAL: %w", err)
	}
	return block[:n-n%l.frameSize()], nil
}

func (l *Log) buffer() []byte {
	if l.block == nil {
		l.block = make([]byte, scanBytes)
	}
	return l.block
}

func (l *Log) read(into []byte, offset int64) error {
	if _, err := l.file.ReadAt(into, offset); errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: it ends before byte %d", ErrBroken, offset+int64(len(into)))
	} else if err != nil {
		return fmt.Errorf("read the WAL: %w", err)
	}
	return nil
}

func (l *Log) frameSize() int { return frameHeader + int(l.size) }

func (l *Log) offset(frame uint32) int64 { return logHeader + int64(frame-1)*int64(l.frameSize()) }
