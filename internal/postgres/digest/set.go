package digest

import "math/bits"

// Set is some of a table's buckets.
type Set struct {
	// Buckets is how many the table is dealt into.
	Buckets int
	// Bits has one for each, in the order of the server's get_bit.
	Bits []byte
}

// NewSet returns the set of the given buckets out of n.
func NewSet(n int, buckets ...int) Set {
	s := Set{Buckets: n, Bits: make([]byte, (n+7)/8)}
	for _, bucket := range buckets {
		s.Bits[bucket/8] |= 1 << (bucket % 8)
	}
	return s
}

// Differing returns the buckets in which two lists of as many sums differ.
func Differing(a, b []uint64) Set {
	var buckets []int
	for i := range a {
		if a[i] != b[i] {
			buckets = append(buckets, i)
		}
	}
	return NewSet(len(a), buckets...)
}

// Len returns how many buckets are in the set.
func (s Set) Len() (n int) {
	for _, b := range s.Bits {
		n += bits.OnesCount8(b)
	}
	return n
}
