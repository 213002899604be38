package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// size is a number of bytes, or else a multiple of a case's own size.
type size struct {
	bytes int64
	times float64
}

func parseSize(text string) (size, error) {
	if factor, relative := strings.CutSuffix(text, "x"); relative {
		times, err := strconv.ParseFloat(factor, 64)
		if err != nil || !(times > 0) {
			return size{}, fmt.Errorf("%q is not a positive multiple, such as 0.1x", text)
		}
		return size{times: times}, nil
	}
	bytes, err := humanize.ParseBytes(text)
	return size{bytes: int64(bytes)}, err
}

// counts returns how many things of bytesEach make up each size that the user
// chose, or else the case's own number.
func (b *bench) counts(own, bytesEach int64) (counts []int64) {
	for _, s := range b.opts.sizes {
		counts = append(counts, max(1, s.bytes/bytesEach, int64(s.times*float64(own))))
	}
	if counts == nil {
		return []int64{own}
	}
	return counts
}

// sizes is counts in bytes.
func (b *bench) sizes(own int64) []int64 { return b.counts(own, 1) }
