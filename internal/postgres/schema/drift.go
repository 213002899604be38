package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxChanges is how many changes a message lists.
const maxChanges = 5

// Changes says how s differs from an earlier schema, or returns "" if a replica
// of that one is still right.
func (s *Schema) Changes(before *Schema) string {
	var changes []string
	if s.LargeObjects != before.LargeObjects {
		changes = append(changes, map[bool]string{
			true: "the database gained large objects, which cannot be replicated", false: "its large objects were removed or left out",
		}[s.LargeObjects])
	}
	was, is := before.definitions(), s.definitions()
	for _, name := range slices.Sorted(maps.Keys(is)) {
		if old, ok := was[name]; !ok {
			changes = append(changes, name+" was added"+statement(name, is[name]))
		} else if !slices.Equal(old, is[name]) {
			changes = append(changes, name+" was altered")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(was)) {
		if _, ok := is[name]; !ok {
			changes = append(changes, name+" was dropped")
		}
	}
	if len(changes) == 0 {
		changes = s.hiddenChanges(before)
	}
	if more := len(changes) - maxChanges; more > 0 {
		changes = append(changes[:maxChanges], fmt.Sprintf("and %d more", more))
	}
	return strings.ToValidUTF8(strings.Join(changes, ", "), "?")
}

func (s *Schema) definitions() map[string][]string {
	all := map[string][]string{}
	for _, o := range s.Objects {
		all[o.String()] = append(all[o.String()], o.Owner, o.AccessMethod, o.Define)
	}
	return all
}

// hiddenChanges finds what changes rows with no trace in the stream or the dump.
func (s *Schema) hiddenChanges(before *Schema) (changes []string) {
	if !slices.EqualFunc(s.Tables, before.Tables, func(a, b *Table) bool { return a.Name == b.Name }) {
		return []string{"other tables are chosen for replication"}
	}
	if s.Labels != before.Labels {
		changes = append(changes, "the labels of an enum were changed and changed back")
	}
	for i, t := range s.Tables {
		if change := t.HiddenChange(before.Tables[i], s.Published[i] != before.Published[i]); change != "" {
			changes = append(changes, change)
		}
	}
	return changes
}

// HiddenChange says what may have changed the table's rows since it was old, with no
// trace in the stream, or returns "". Republished is set if it has another entry in the publication.
func (t *Table) HiddenChange(old *Table, republished bool) string {
	switch {
	case t.OID != old.OID:
		return fmt.Sprintf("TABLE %s was replaced", t.Name)
	case republished:
		return fmt.Sprintf("TABLE %s was out of the publication for a time", t.Name)
	case !slices.EqualFunc(t.Columns, old.Columns, func(a, b Column) bool { return a.Number == b.Number }):
		return fmt.Sprintf("a column of TABLE %s was replaced", t.Name)
	case t.File != old.File && !slices.EqualFunc(t.Columns, old.Columns, survivedRewrite):
		return fmt.Sprintf("TABLE %s was rewritten by ALTER TABLE", t.Name)
	}
	return ""
}

// statement returns an index's definition for a message. Others may be long, or hold secrets.
func statement(name string, definition []string) string {
	if !strings.HasPrefix(name, "INDEX ") {
		return ""
	}
	return fmt.Sprintf(" (%.200s)", strings.TrimRight(definition[len(definition)-1], ";\n"))
}

// survivedRewrite tells VACUUM FULL and TRUNCATE, which touch a column's entry
// only to say that its value is now in every row, from ALTER TYPE ... USING.
func survivedRewrite(now, before Column) bool {
	is, was := now.Version, before.Version
	return is == was || (was.Missing && !is.Missing && is.Default == was.Default)
}
