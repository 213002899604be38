package undo

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/internal/sqlite/page"
)

const (
	version   = 1
	maxHeader = 4096
	sumSize   = 8
)

// errDamaged marks a file whose first line is not a header.
var errDamaged = errors.New("is not an undo file, or is damaged")

// header is the first line of a file. Records follow: a page number, the page,
// and a checksum of both.
type header struct {
	Version int        `json:"version"`
	Time    time.Time  `json:"time"`
	Reason  string     `json:"reason"`
	State   page.State `json:"state"`
}

// File describes an undo file.
type File struct {
	Path   string
	Time   time.Time
	Reason string
	// State is the replica as it was when the file began.
	State page.State
	// Doubtful is set once a page that leads back to State is lost.
	Doubtful bool

	headerSize int64
}

// Expires returns when the file is deleted.
func (f File) Expires() time.Time { return f.Time.Add(lifetime) }

func describe(path string) (File, error) {
	file, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer file.Close()
	line, err := bufio.NewReader(io.LimitReader(file, maxHeader)).ReadBytes('\n')
	if err != nil && !errors.Is(err, io.EOF) {
		return File{}, err
	}
	var h header
	malformed := errors.Join(err, json.Unmarshal(line, &h))
	if h.Version > version {
		return File{}, fmt.Errorf("%s has format %d and this replagent reads format %d: upgrade it", path, h.Version, version)
	}
	if malformed != nil || h.Version != version || !h.State.Size.Valid() {
		return File{}, fmt.Errorf("%s %w", path, errDamaged)
	}
	_, err = os.Lstat(path + doubtSuffix)
	return File{Path: path, Time: h.Time, Reason: h.Reason, State: h.State, Doubtful: err == nil, headerSize: int64(len(line))}, nil
}

func appendRecord(b []byte, n page.Number, data []byte) []byte {
	start := len(b)
	b = page.AppendRecord(b, n, data)
	return binary.BigEndian.AppendUint64(b, xxh3.Hash(b[start:]))
}

// each visits the records of f up to the first that is torn, and returns where
// that one begins.
func (f File) each(visit page.Visitor) (end int64, err error) {
	file, err := os.Open(f.Path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if _, err := file.Seek(f.headerSize, io.SeekStart); err != nil {
		return 0, err
	}
	reader := bufio.NewReaderSize(file, bufferBytes)
	record := make([]byte, page.NumberSize+int(f.State.Size)+sumSize)
	body, sum := record[:len(record)-sumSize], record[len(record)-sumSize:]
	for end = f.headerSize; ; end += int64(len(record)) {
		if _, err := io.ReadFull(reader, record); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return end, nil
		} else if err != nil {
			return 0, err
		}
		n := page.Number(binary.BigEndian.Uint32(body))
		if xxh3.Hash(body) != binary.BigEndian.Uint64(sum) || n == 0 || n > f.State.Pages {
			return end, nil
		}
		if err := visit(n, body[page.NumberSize:]); err != nil {
			return 0, err
		}
	}
}
