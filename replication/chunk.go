package replication

import (
	"encoding/binary"
	"fmt"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/replication/internal/wire"
)

// A chunk message is, in little-endian order: u32 part, u64 bytes reached,
// u8 done, u32 size of the mark, the mark, and the data.
const (
	chunkHeaderSize = 17
	maxChunkMessage = chunkHeaderSize + copy.MaxMark + copy.MaxChunk
)

func appendChunk(dst []byte, c copy.Chunk) []byte {
	var done byte
	if c.Reached.Done {
		done = 1
	}
	dst = binary.LittleEndian.AppendUint32(dst, uint32(c.Part))
	dst = append(binary.LittleEndian.AppendUint64(dst, uint64(c.Reached.Bytes)), done)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(c.Reached.Mark)))
	return append(append(dst, c.Reached.Mark...), c.Data...)
}

// parseChunk returns a chunk that refers to body.
func parseChunk(body []byte) (copy.Chunk, error) {
	if len(body) < chunkHeaderSize {
		return copy.Chunk{}, fmt.Errorf("%w: a chunk of %d bytes has no header", wire.ErrBadFrame, len(body))
	}
	rest, markSize := body[chunkHeaderSize:], int(binary.LittleEndian.Uint32(body[13:]))
	if markSize > min(len(rest), copy.MaxMark) {
		return copy.Chunk{}, fmt.Errorf("%w: a chunk of %d bytes declares a mark of %d", wire.ErrBadFrame, len(body), markSize)
	}
	chunk := copy.Chunk{
		Part:    int(binary.LittleEndian.Uint32(body)),
		Data:    rest[markSize:],
		Reached: copy.Progress{Bytes: int64(binary.LittleEndian.Uint64(body[4:])), Done: body[12] != 0},
	}
	if markSize > 0 {
		chunk.Reached.Mark = rest[:markSize]
	}
	return chunk, nil
}
