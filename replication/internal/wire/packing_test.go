package wire

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDataIsCompressedUnlessThePathOutrunsTheCompressor(t *testing.T) {
	const (
		size, frames = 64 << 10, 30_000
		compressor   = 400e6 // bytes a second, at a ratio of three
	)
	for name, c := range map[string]struct {
		direct, local, plain bool
		bytes                float64
	}{
		"ten megabits":              {true, false, false, 1.25e6},
		"one gigabit":               {true, false, false, 125e6},
		"ten gigabits":              {true, false, true, 1.25e9},
		"one host, a slow database": {true, true, true, 100e6},
		"one host, a shaped link":   {true, true, false, 12.5e6},
		"ten gigabits, by proxy":    {false, true, false, 1.25e9},
	} {
		t.Run(name, func(t *testing.T) {
			p, now, packed := &packing{direct: c.direct, local: c.local}, time.Unix(0, 0), 0
			for range frames {
				rate := c.bytes
				if p.pack(size, now) {
					rate, packed = min(3*c.bytes, compressor), packed+1
				}
				now = now.Add(time.Duration(size / rate * float64(time.Second)))
			}
			if c.plain {
				require.Less(t, packed, frames/10)
			} else {
				require.Greater(t, packed, frames*97/100)
			}
		})
	}
}
