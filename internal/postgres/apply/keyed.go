package apply

import (
	"fmt"
	"slices"
	"strings"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/schema"
)

// keyed is the net effect of changes to a table with a key.
type keyed struct {
	key     []schema.KeyColumn
	entries []entry
	live    map[string]int // the entry that now has each key
	scratch []byte
}

// entry is the history of one row.
type entry struct {
	// was is the key that the row has in the table, or "" if it is not there yet.
	was string
	// row is nil once it is deleted.
	row   []change.Value
	moved bool
}

func (k *keyed) encode(row []change.Value) []byte {
	k.scratch = k.scratch[:0]
	for _, column := range k.key {
		k.scratch = codec.AppendBytes(k.scratch, row[column.Column].Text)
	}
	return k.scratch
}

// find returns the entry of the row with a key, which is new if no change has touched it yet.
func (k *keyed) find(row []change.Value, a *arena) int {
	if i, ok := k.live[string(k.encode(row))]; ok {
		return i
	}
	was := string(k.scratch)
	a.size += rowCost + len(was)
	k.live[was], k.entries = len(k.entries), append(k.entries, entry{was: was})
	return len(k.entries) - 1
}

func (k *keyed) add(kind change.Kind, old, row []change.Value, a *arena) error {
	if k.live == nil {
		k.live = map[string]int{}
	}
	if kind == change.Insert {
		k.entries = append(k.entries, entry{row: a.keep(row)})
		return k.claim(row, len(k.entries)-1)
	}
	i := k.find(old, a)
	e := &k.entries[i]
	if kind == change.Delete {
		e.row = nil
		delete(k.live, string(k.scratch))
		return nil
	}
	before := e.row
	e.row = a.keep(row)
	for c := range before {
		if e.row[c].Unchanged {
			e.row[c] = before[c]
		}
	}
	if !slices.ContainsFunc(k.key, func(c schema.KeyColumn) bool { return string(old[c.Column].Text) != string(row[c.Column].Text) }) {
		return nil
	}
	e.moved = true
	delete(k.live, string(k.scratch))
	return k.claim(row, i)
}

func (k *keyed) claim(row []change.Value, i int) error {
	before := len(k.live)
	if k.live[string(k.encode(row))] = i; len(k.live) == before {
		return fmt.Errorf("%w: two rows would have the same key", ErrMismatch)
	}
	return nil
}

func (k *keyed) reset() { k.entries, k.live = nil, nil }

func (k *keyed) statements(t *table) []statement {
	var added [][]change.Value
	changed := k.entries[:0]
	for _, e := range k.entries {
		if e.was != "" {
			changed = append(changed, e)
		} else if e.row != nil {
			added = append(added, e.row)
		}
	}
	// Shorter text first is the order of an index on integers, and near enough to that of others.
	slices.SortFunc(changed, func(a, b entry) int { return strings.Compare(a.was, b.was) })

	deletes, updates, moves := newRows(0, len(k.key)), newRows(len(t.Columns), 0), newRows(len(t.Columns), len(k.key))
	replace := t.crampedIn.Load() == t.transaction && len(changed) >= sampleRows
	for _, e := range changed {
		switch {
		case e.row == nil:
			deletes.add(nil, e.was, false)
			continue
		case replace && !slices.ContainsFunc(e.row, func(v change.Value) bool { return v.Unchanged }):
			deletes.add(nil, e.was, false)
			added = append(added, e.row)
			continue
		case !e.moved:
			updates.add(e.row, "", false)
		}
		if e.moved || len(t.Contended) > 0 {
			moves.add(e.row, e.was, e.moved)
		}
	}
	update, move := t.statement(updateByKey, updates), t.statement(moveByKey, moves)
	if len(update) > 0 && len(t.Contended) > 0 {
		// Whether a contended column has changed, only the server can tell.
		update[0].rows, move[0].remainder = anyRows, true
	}
	return slices.Concat(t.statement(deleteByKey, deletes), update, move, t.sample(updates.count()), t.inserts(added))
}
