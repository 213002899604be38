package compress

import (
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// minSize is about a packet. Compressing less delays a lone commit, and saves no packet.
	minSize = 1 << 10
	// window covers a batch or a chunk, and bounds each encoder's memory.
	window = 128 << 10
	// coders bounds memory on hosts with many cores.
	coders = 4
)

// The coders are safe for concurrent use. Their constructors fail only on
// invalid options, and these are constants.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithAllLitEntropyCompression(true), // hex and base64 have no repeats, yet shrink
			zstd.WithWindowSize(window), zstd.WithEncoderConcurrency(coders))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderConcurrency(coders))
		return d
	})
)

// Pack appends src to dst, compressed if that makes it smaller. So the result
// is compressed exactly when it is shorter than src.
func Pack(dst, src []byte) []byte {
	if len(src) >= minSize {
		if out := encoder().EncodeAll(src, dst); len(out)-len(dst) < len(src) {
			return out
		}
	}
	return append(dst, src...)
}

// Unpack fills dst with what Pack made src from. It fails, having written no
// more than len(dst) bytes, if that had another length.
func Unpack(dst, src []byte) error {
	if len(src) == len(dst) {
		copy(dst, src)
		return nil
	}
	out, err := decoder().DecodeAll(src, dst[:0:len(dst)])
	if err != nil {
		return fmt.Errorf("decompress to the %d bytes declared: %w", len(dst), err)
	}
	if len(out) != len(dst) {
		return fmt.Errorf("decompress: got %d bytes where %d were declared", len(out), len(dst))
	}
	copy(dst, out) // a no-op unless the decoder chose a buffer of its own
	return nil
}
