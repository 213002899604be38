package sqlite

import (
	"github.com/replagent/replagent/internal/sqlite/page"
)

// groupBytes bounds the pages that wait in memory for the journal.
const groupBytes = 4 << 20

// group holds the newest image of each page that a series of commits wrote.
// Having them in memory lets the WAL start again before they are shipped.
type group struct {
	size  page.Size
	slots map[page.Number]int
	order []page.Number
	data  []byte
}

func newGroup(size page.Size) *group { return &group{size: size, slots: map[page.Number]int{}} }

func (g *group) full() bool { return len(g.data) >= groupBytes }

// slot returns the buffer for a page, valid until the next call.
func (g *group) slot(n page.Number) []byte {
	at, ok := g.slots[n]
	if !ok {
		at = len(g.data)
		g.slots[n], g.order = at, append(g.order, n)
		g.data = append(g.data, make([]byte, g.size)...)
	}
	return g.data[at : at+int(g.size)]
}

// drain visits the pages and forgets them.
func (g *group) drain(visit page.Visitor) error {
	for _, n := range g.order {
		if err := visit(n, g.slot(n)); err != nil {
			return err
		}
		delete(g.slots, n)
	}
	g.order, g.data = g.order[:0], g.data[:0]
	return nil
}
