package journal

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/internal/compress"
	"github.com/replagent/replagent/replication/stream"
)

// A batch is, in little-endian order:
//
//	u32 size of the packed body
//	u32 size of the body
//	u32 size of the mark; only the batch that ends a transaction has one
//	u64 epoch
//	i64 time of the commit, in Unix microseconds
//	    packed body, then mark
//	u64 XXH3 of all of the above, seeded with the previous batch's hash
const (
	batchHeaderSize = 28
	hashSize        = 8
	// maxBody keeps a batch small enough for a slow link to feed the guards.
	maxBody = 64 << 10
	// MaxBatch is the largest stored size of one batch.
	MaxBatch = batchHeaderSize + maxBody + stream.MaxMark + hashSize
)

// batch is the stored form of one batch, or at least of its header.
type batch []byte

func (b batch) packedSize() int { return int(binary.LittleEndian.Uint32(b)) }
func (b batch) bodySize() int   { return int(binary.LittleEndian.Uint32(b[4:])) }
func (b batch) markSize() int   { return int(binary.LittleEndian.Uint32(b[8:])) }
func (b batch) commits() bool   { return b.markSize() > 0 }
func (b batch) packed() []byte  { return b[batchHeaderSize:][:b.packedSize()] }

// size returns the length of the batch whose header b begins with.
func (b batch) size() (int, error) {
	if len(b) < batchHeaderSize {
		return 0, fmt.Errorf("a batch header is cut short at %d bytes", len(b))
	}
	if b.bodySize() > maxBody || b.packedSize() > b.bodySize() || b.markSize() > stream.MaxMark {
		return 0, fmt.Errorf("a batch header has impossible sizes (%d, %d, %d)", b.packedSize(), b.bodySize(), b.markSize())
	}
	return batchHeaderSize + b.packedSize() + b.markSize() + hashSize, nil
}

// end returns the position after b, which begins at from.
func (b batch) end(from stream.Position) stream.Position {
	return stream.Position{
		Cluster: from.Cluster,
		Epoch:   stream.Epoch(binary.LittleEndian.Uint64(b[12:])),
		Offset:  from.Offset + stream.Offset(len(b)),
		Hash:    hashAt(b[len(b)-hashSize:]),
	}
}

// commit describes the transaction that b, which begins at from, ends.
func (b batch) commit(from stream.Position) stream.Commit {
	return stream.Commit{
		Position: b.end(from),
		Mark:     append([]byte(nil), b[batchHeaderSize+b.packedSize():len(b)-hashSize]...),
		Time:     time.UnixMicro(int64(binary.LittleEndian.Uint64(b[20:]))),
	}
}

// cutBatch returns the batch that data begins with, if it continues from.
func cutBatch(data []byte, from stream.Position) (batch, error) {
	size, err := batch(data).size()
	if err != nil {
		return nil, err
	}
	if size > len(data) {
		return nil, fmt.Errorf("a batch of %d bytes is cut short at %d", size, len(data))
	}
	b := batch(data[:size])
	if xxh3.HashSeed(b[:size-hashSize], from.Hash) != b.end(from).Hash {
		return nil, fmt.Errorf("the batch after %s fails its checksum", from)
	}
	return b, nil
}

// makeBatch builds, in buf, the batch that continues from.
func makeBatch(buf []byte, from stream.Position, epoch stream.Epoch, body, mark []byte, at time.Time) batch {
	b := compress.Pack(append(buf[:0], make([]byte, batchHeaderSize)...), body)
	binary.LittleEndian.PutUint32(b, uint32(len(b)-batchHeaderSize))
	binary.LittleEndian.PutUint32(b[4:], uint32(len(body)))
	binary.LittleEndian.PutUint32(b[8:], uint32(len(mark)))
	binary.LittleEndian.PutUint64(b[12:], uint64(epoch))
	binary.LittleEndian.PutUint64(b[20:], uint64(at.UnixMicro()))
	b = append(b, mark...)
	return binary.LittleEndian.AppendUint64(b, xxh3.HashSeed(b, from.Hash))
}

// hashAt decodes the hash that b begins with.
func hashAt(b []byte) uint64 { return binary.LittleEndian.Uint64(b) }
