package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/replagent/replagent/internal/compress"
)

// A frame is one binary WebSocket message. In little-endian order:
//
//	u8  kind
//	u8  flags
//	u32 size of the body
//	    body, compressed if it is shorter than its size
//	u32 CRC-32C of all of the above
const (
	frameHeaderSize = 6
	checksumSize    = 4
	// maxBody fits a chunk or a batch with its header, and takes under three
	// seconds at 256 kbit/s.
	maxBody  = 72 << 10
	maxFrame = frameHeaderSize + maxBody + checksumSize

	// flagMore: the message goes on in the next frame of its kind.
	flagMore = 1 << 0
	// flagReceipt: the sender wants a receipt for this frame.
	flagReceipt = 1 << 1
)

// Kind is the type of a message.
type Kind uint8

// The kinds that this package uses itself. The rest, from FirstKind on, are
// its caller's.
const (
	kindChallenge Kind = iota + 1
	kindProof
	kindDenied
	kindReceipt

	FirstKind Kind = 16
)

// ErrBadFrame means that the peer sent something that is not this protocol,
// or that the bytes were changed on the way.
var ErrBadFrame = errors.New("bad frame")

func checksum(b []byte) uint32 { return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)) }

// beginFrame builds in buf a frame that lacks only what sealFrame adds.
func beginFrame(buf []byte, kind Kind, body []byte, pack bool) []byte {
	buf = binary.LittleEndian.AppendUint32(append(buf[:0], byte(kind), 0), uint32(len(body)))
	if pack {
		return compress.Pack(buf, body)
	}
	return append(buf, body...)
}

func sealFrame(frame []byte, flags byte) []byte {
	frame[1] = flags
	return binary.LittleEndian.AppendUint32(frame, checksum(frame))
}

// frame is a frame that has passed its checks.
type frame struct {
	kind   Kind
	flags  byte
	size   int
	packed []byte
}

func parseFrame(b []byte) (frame, error) {
	end := len(b) - checksumSize
	if end < frameHeaderSize {
		return frame{}, fmt.Errorf("%w: %d bytes are too few", ErrBadFrame, len(b))
	}
	if checksum(b[:end]) != binary.LittleEndian.Uint32(b[end:]) {
		return frame{}, fmt.Errorf("%w: it fails its checksum", ErrBadFrame)
	}
	size, err := declaredSize(b)
	if err != nil {
		return frame{}, err
	}
	if end-frameHeaderSize > size {
		return frame{}, fmt.Errorf("%w: it carries more than the %d bytes that it declares", ErrBadFrame, size)
	}
	return frame{kind: Kind(b[0]), flags: b[1], size: size, packed: b[frameHeaderSize:end]}, nil
}

// declaredSize returns the size of the body that follows a header.
func declaredSize(header []byte) (int, error) {
	size := binary.LittleEndian.Uint32(header[2:])
	if size > maxBody {
		return 0, fmt.Errorf("%w: it declares a body of %d bytes, over the limit of %d", ErrBadFrame, size, maxBody)
	}
	return int(size), nil
}

// appendBody appends the frame's body to dst.
func (f frame) appendBody(dst []byte) ([]byte, error) {
	n := len(dst)
	dst = slices.Grow(dst, f.size)[:n+f.size]
	if err := compress.Unpack(dst[n:], f.packed); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadFrame, err)
	}
	return dst, nil
}
