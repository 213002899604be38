package apply

import (
	"slices"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/codec"
)

// keyless is the net effect of changes to a table whose rows are known only by their values.
type keyless struct {
	deleted, inserted [][]change.Value
	// pending finds the first indexed rows of inserted by their values. It is
	// built at the first delete, so a table that is only added to needs none.
	pending map[string][]int
	indexed int
	scratch []byte
}

func (k *keyless) encode(row []change.Value) []byte {
	k.scratch = k.scratch[:0]
	for _, value := range row {
		k.scratch = codec.AppendField(k.scratch, value.Text)
	}
	return k.scratch
}

func (k *keyless) add(kind change.Kind, old, row []change.Value, a *arena) error {
	if kind != change.Insert && !k.cancel(old, a) {
		k.deleted = append(k.deleted, a.keep(old))
	}
	if kind != change.Delete {
		k.inserted = append(k.inserted, a.keep(row))
	}
	return nil
}

// cancel takes back an insert of the same row, if there is one.
func (k *keyless) cancel(row []change.Value, a *arena) bool {
	if k.pending == nil {
		k.pending = map[string][]int{}
	}
	for ; k.indexed < len(k.inserted); k.indexed++ {
		text := string(k.encode(k.inserted[k.indexed]))
		k.pending[text] = append(k.pending[text], k.indexed)
		a.size += rowCost + len(text)
	}
	twins := k.pending[string(k.encode(row))]
	if len(twins) == 0 {
		return false
	}
	k.inserted[twins[0]], k.pending[string(k.scratch)] = nil, twins[1:]
	return true
}

func (k *keyless) reset() { *k = keyless{} }

func (k *keyless) statements(t *table) []statement {
	deletes := newRows(len(t.Columns), 0)
	for _, row := range k.deleted {
		deletes.add(row, "", false)
	}
	added := slices.DeleteFunc(k.inserted, func(row []change.Value) bool { return row == nil })
	how := deleteByValue
	if t.Probe >= 0 && !deletes.arrays[1+t.Probe].HasNull() {
		how = deleteByProbe
	}
	return slices.Concat(t.statement(how, deletes), t.inserts(added))
}
