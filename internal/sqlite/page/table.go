package page

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"
)

// State identifies the whole contents of a database.
type State struct {
	Size     Size   `json:"page_size"`
	Pages    Number `json:"pages"`
	Checksum uint64 `json:"checksum"`
}

// Table holds a hash of every page of a database, in 8 bytes a page. A page of
// zeros hashes to 0, so a hole in a file and a page never set are alike.
//
// Size and Hash are safe for concurrent use; the other methods are not.
type Table struct {
	size     Size
	zeros    uint64
	hashes   []uint64
	checksum uint64
}

// NewTable returns the table of a database with no pages.
func NewTable(size Size) *Table {
	return &Table{size: size, zeros: xxh3.Hash(make([]byte, size))}
}

// Size returns the page size.
func (t *Table) Size() Size { return t.size }

// Pages returns the length of the database.
func (t *Table) Pages() Number { return Number(len(t.hashes)) }

// State returns the identity of the contents.
func (t *Table) State() State { return State{Size: t.size, Pages: t.Pages(), Checksum: t.checksum} }

// Hash returns the hash of a page, which is the same on every replica.
func (t *Table) Hash(n Number, data []byte) uint64 {
	switch n {
	case 1:
		data = bytes.Clone(data)
		maskLocal(data)
	case t.size.LockPage():
		return 0
	}
	return xxh3.Hash(data) ^ t.zeros
}

// Get returns the recorded hash of a page, and 0 past the end.
func (t *Table) Get(n Number) uint64 {
	if n > t.Pages() {
		return 0
	}
	return t.hashes[n-1]
}

// Set records the hash of a page, growing the table to hold it.
func (t *Table) Set(n Number, hash uint64) {
	if n > t.Pages() {
		t.Resize(n)
	}
	t.checksum += term(n, hash) - term(n, t.hashes[n-1])
	t.hashes[n-1] = hash
}

// Put hashes a page and records it.
func (t *Table) Put(n Number, data []byte) { t.Set(n, t.Hash(n, data)) }

// Resize truncates the database, or extends it with pages of zeros.
func (t *Table) Resize(pages Number) {
	if pages >= t.Pages() {
		t.hashes = append(t.hashes, make([]uint64, pages-t.Pages())...)
		return
	}
	t.checksum -= t.Fold(pages+1, t.Pages()-pages)
	t.hashes = t.hashes[:pages]
}

// Fold returns the share that count pages from first on have in the checksum.
func (t *Table) Fold(first, count Number) uint64 {
	var sum uint64
	for i := uint64(first) - 1; i < min(uint64(first)-1+uint64(count), uint64(len(t.hashes))); i++ {
		sum += term(Number(i+1), t.hashes[i])
	}
	return sum
}

// Clone returns a table that later changes to t don't affect.
func (t *Table) Clone() *Table {
	clone := *t
	clone.hashes = slices.Clone(t.hashes)
	return &clone
}

// term mixes the page number into a hash, so that swapped pages change the
// checksum. Terms are added, so one page can be replaced in constant time.
func term(n Number, hash uint64) uint64 {
	const golden, scramble = 0x9e3779b97f4a7c15, 0xd6e8feb86659fd93
	if hash == 0 {
		return 0
	}
	hi, lo := bits.Mul64(hash^(uint64(n)*golden), scramble)
	return hi ^ lo
}
