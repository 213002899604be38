package apply

import (
	"slices"

	"github.com/replagent/replagent/internal/postgres/change"
)

const (
	arenaBytes  = 256 << 10
	arenaValues = 4 << 10
	// What a value and a row cost in memory, besides their text.
	valueCost = 32
	rowCost   = 96
)

// arena keeps copies of rows in a few large blocks.
type arena struct {
	bytes  blocks[byte]
	values blocks[change.Value]
	size   int
}

func (a *arena) keep(row []change.Value) []change.Value {
	kept := a.values.keep(row, arenaValues)
	for i, value := range kept {
		if a.size += len(value.Text); value.Text != nil && len(value.Text) <= change.SharedRecord {
			kept[i].Text = a.bytes.keep(value.Text, arenaBytes)
		}
	}
	a.size += rowCost + valueCost*len(row)
	return kept
}

// reset lets go of every row.
func (a *arena) reset() {
	for _, block := range a.values.all {
		clear(block) // a large value has memory of its own
	}
	a.bytes.reset()
	a.values.reset()
	a.size = 0
}

// blocks is memory that is filled in order, and used again.
type blocks[T byte | change.Value] struct {
	all     [][]T
	current int
}

// keep returns a copy of items, which is never nil. A block holds size of them.
func (b *blocks[T]) keep(items []T, size int) []T {
	if b.current < len(b.all) && len(b.all[b.current])+len(items) > size {
		b.current++
	}
	if b.current == len(b.all) {
		b.all = append(b.all, make([]T, 0, size))
	}
	b.all[b.current] = append(b.all[b.current], items...)
	block := b.all[b.current]
	return block[len(block)-len(items) : len(block) : len(block)]
}

// reset keeps the blocks that were in use, so that memory follows the load down.
func (b *blocks[T]) reset() {
	b.all = slices.Delete(b.all, min(b.current+1, len(b.all)), len(b.all))
	for i := range b.all {
		b.all[i] = b.all[i][:0]
	}
	b.current = 0
}
