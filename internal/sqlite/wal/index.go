package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/replagent/replagent/internal/sqlite/page"
)

const (
	// IndexSize is the length of the index header: two copies of [Head], then
	// what checkpoints and readers record.
	IndexSize = 136
	// ReadSlots is the number of read locks, each with a mark.
	ReadSlots = 5
	// WriterByte of the -shm file is locked during a write transaction.
	WriterByte = 120

	formatVersion = 3007000
	headSize      = 48
	unusedMark    = math.MaxUint32
)

// ErrTorn means that the index header is being written, or that its writer
// died and SQLite has yet to recover it.
var ErrTorn = errors.New("the WAL index header is incomplete")

// Head is the end of the log's last commit.
type Head struct {
	// Change rises by one with each commit, and recovery resets it.
	Change uint32
	// Size and Pages describe the database, and are 0 before the first commit.
	Size  page.Size
	Pages page.Number
	// Frame is the number of committed frames.
	Frame     uint32
	Checksum  Checksum
	BigEndian bool
	// Salts change each time that the log starts again from frame 1.
	Salts uint64
}

// Index is the header of the -shm file.
type Index struct {
	Head
	// Backfilled frames are in the database file. A checkpoint raises
	// Attempted when it starts, and Backfilled when it is done.
	Backfilled, Attempted uint32
	// Marks has, for each read slot, the frame that checkpoints may not pass
	// while the slot is locked.
	Marks [ReadSlots]uint32
}

// ReadIndex reads the header of a -shm file.
func ReadIndex(shm io.ReaderAt) (Index, error) {
	var b [IndexSize]byte
	if _, err := shm.ReadAt(b[:], 0); errors.Is(err, io.EOF) {
		return Index{}, ErrTorn
	} else if err != nil {
		return Index{}, fmt.Errorf("read the WAL index: %w", err)
	}
	ne := binary.NativeEndian
	if b[12] == 0 || !bytes.Equal(b[:headSize], b[headSize:2*headSize]) ||
		(Checksum{}).add(b[:40], nativeBigEndian()) != readChecksum(b[40:], ne) {
		return Index{}, ErrTorn
	}
	if version := ne.Uint32(b[:]); version != formatVersion {
		return Index{}, fmt.Errorf("the WAL index has format %d and this replagent reads format %d", version, formatVersion)
	}
	size := page.Size(ne.Uint16(b[14:]))
	index := Index{
		Head: Head{
			Change:    ne.Uint32(b[8:]),
			BigEndian: b[13] != 0,
			Size:      size&0xfe00 | size&1<<16,
			Frame:     ne.Uint32(b[16:]),
			Pages:     page.Number(ne.Uint32(b[20:])),
			Checksum:  readChecksum(b[24:], ne),
			Salts:     binary.BigEndian.Uint64(b[32:]),
		},
		Backfilled: ne.Uint32(b[96:]),
		Attempted:  ne.Uint32(b[128:]),
	}
	for slot := range index.Marks {
		index.Marks[slot] = ne.Uint32(b[100+4*slot:])
	}
	return index, nil
}

// EmptyIndex returns the header of the index of an empty log. It states no
// page size or length, so SQLite takes both from the database file.
func EmptyIndex(change uint32, salts uint64) []byte {
	b := make([]byte, IndexSize)
	ne := binary.NativeEndian
	ne.PutUint32(b, formatVersion)
	ne.PutUint32(b[8:], change)
	b[12] = 1
	binary.BigEndian.PutUint64(b[32:], salts)
	sum := Checksum{}.add(b[:40], nativeBigEndian())
	ne.PutUint32(b[40:], sum[0])
	ne.PutUint32(b[44:], sum[1])
	copy(b[headSize:], b[:headSize])
	for slot := 2; slot < ReadSlots; slot++ {
		ne.PutUint32(b[100+4*slot:], unusedMark)
	}
	return b
}
