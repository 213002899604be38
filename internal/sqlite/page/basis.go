package page

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sort"
)

const (
	basisVersion = 1
	basisHeader  = 5
	basisEntry   = 12
	// minSpanBytes trades the length of a basis against what is sent again
	// around each page that differs.
	minSpanBytes = 16 << 10
)

// Basis tells which ranges of pages a standby already holds: a span, then
// ascending pairs of a range's first page and its [Table.Fold]. The zero value
// holds nothing.
type Basis struct {
	span    Number
	entries []byte
}

// EncodeBasis describes, in at most limit bytes, the ranges of t that hold
// data and that wanted accepts. It returns nil if there are none.
func EncodeBasis(t *Table, limit int, wanted func(first, count Number) bool) []byte {
	span := max(1, t.size.Count(minSpanBytes), t.Pages()/Number((limit-basisHeader)/basisEntry)+1)
	be := binary.BigEndian
	b := be.AppendUint32([]byte{basisVersion}, uint32(span))
	for first := Number(1); first <= t.Pages(); first += span {
		if fold := t.Fold(first, span); fold != 0 && wanted(first, span) {
			b = be.AppendUint64(be.AppendUint32(b, uint32(first)), fold)
		}
	}
	if len(b) == basisHeader {
		return nil
	}
	return b
}

// ParseBasis decodes what [EncodeBasis] returned, and keeps b.
func ParseBasis(b []byte) (Basis, error) {
	if len(b) == 0 {
		return Basis{}, nil
	}
	if b[0] != basisVersion {
		return Basis{}, fmt.Errorf("the standby's page hashes have format %d and this replagent reads format %d", b[0], basisVersion)
	}
	if len(b) < basisHeader || (len(b)-basisHeader)%basisEntry != 0 || binary.BigEndian.Uint32(b[1:]) == 0 {
		return Basis{}, errors.New("the standby's page hashes are malformed")
	}
	return Basis{span: Number(binary.BigEndian.Uint32(b[1:])), entries: b[basisHeader:]}, nil
}

// Held returns how many pages from n on the standby has just as t has them.
// It looks no further than the end of n's range.
func (b Basis) Held(t *Table, n Number) Number {
	if b.span == 0 {
		return 0
	}
	first := n - (n-1)%b.span
	be := binary.BigEndian
	i, found := sort.Find(len(b.entries)/basisEntry, func(i int) int {
		return int(int64(first) - int64(be.Uint32(b.entries[i*basisEntry:])))
	})
	if !found || be.Uint64(b.entries[i*basisEntry+NumberSize:]) != t.Fold(first, b.span) {
		return 0
	}
	return b.span - (n - first)
}
