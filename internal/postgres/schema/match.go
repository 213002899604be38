package schema

import (
	"errors"
	"fmt"
	"slices"

	"github.com/replagent/replagent/internal/postgres/change"
)

// firstUserOID is the lowest id of an object that differs between servers.
const firstUserOID = 16384

// DriftError says that the primary's schema is no longer the one in hand.
type DriftError struct{ What string }

func (e *DriftError) Error() string { return "the schema changed on the primary: " + e.What }

func drifted(format string, args ...any) error { return &DriftError{fmt.Sprintf(format, args...)} }

// UnknownTable is the error for a relation that no table matches.
func UnknownTable(r *change.Relation) error { return drifted("table %s is new or renamed", NameOf(r)) }

// Match returns, for each of the table's Columns, where the stream has it in
// the relation's rows. It fails with a *DriftError if the two disagree.
func (t *Table) Match(r *change.Relation) ([]int, error) {
	at := make([]int, len(t.Columns))
	for i, c := range t.Columns {
		at[i] = slices.IndexFunc(r.Columns, func(sent change.Column) bool { return sent.Name == c.Name })
		if at[i] < 0 {
			return nil, drifted("column %s of %s was dropped or renamed", c.Name, t.Name)
		}
		sent := r.Columns[at[i]]
		if sent.Modifier != c.Modifier || min(sent.Type, firstUserOID) != min(c.TypeOID, firstUserOID) {
			return nil, drifted("column %s of %s has another type", c.Name, t.Name)
		}
	}
	for i, sent := range r.Columns {
		if !slices.Contains(at, i) && !slices.Contains(t.Generated, sent.Name) {
			return nil, drifted("column %s was added to %s", sent.Name, t.Name)
		}
	}
	unsent := func(k KeyColumn) bool { return !r.Columns[at[k.Column]].Identity }
	if !r.Full && (len(t.Key) == 0 || t.Deferred || slices.ContainsFunc(t.Key, unsent)) {
		return nil, drifted("%s has another key or replica identity", t.Name)
	}
	return at, nil
}

// Contradiction says how a relation of the primary's own stream differs from the
// schema, or returns "". It catches a change that was undone before anyone
// looked, such as two tables or columns that swapped names for a time.
func (s *Schema) Contradiction(oid uint32, r *change.Relation) string {
	i := slices.IndexFunc(s.Tables, func(t *Table) bool { return t.OID == oid || t.Name == NameOf(r) })
	if i < 0 {
		return ""
	}
	t := s.Tables[i]
	if t.OID != oid || t.Name != NameOf(r) {
		return fmt.Sprintf("table %s was renamed or replaced", t.Name)
	}
	at, err := t.Match(r)
	if drift, ok := errors.AsType[*DriftError](err); ok {
		return drift.What
	}
	if !slices.IsSorted(at) {
		return fmt.Sprintf("columns of %s were renamed or replaced", t.Name)
	}
	return ""
}
