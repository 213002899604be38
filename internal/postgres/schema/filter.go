package schema

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/replagent/replagent/internal/postgres/server"
)

// Filter chooses the tables to replicate. A pattern is schema.table, or a table
// in any schema, with the wildcards * ? and [a-z]. One that matches a
// partitioned table matches its partitions.
type Filter struct{ Include, Exclude []string }

// Validate checks the patterns.
func (f Filter) Validate() error {
	for _, pattern := range slices.Concat(f.Include, f.Exclude) {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			return fmt.Errorf("the table pattern %q is not valid: write it like public.orders or audit.*", pattern)
		}
	}
	return nil
}

// Allows reports whether a table is chosen, given its name and its ancestors'.
func (f Filter) Allows(names ...Name) bool {
	matches := func(pattern string) bool { return Matches(pattern, names...) }
	return (len(f.Include) == 0 || slices.ContainsFunc(f.Include, matches)) && !slices.ContainsFunc(f.Exclude, matches)
}

// Lineage returns the names by which a pattern can match the table.
func (t *Table) Lineage() []Name { return append([]Name{t.Name}, t.Ancestors...) }

// Replicated returns the tables whose rows reach a standby.
func (f Filter) Replicated(tables []*Table) []*Table {
	return slices.DeleteFunc(slices.Clone(tables), func(t *Table) bool {
		return t.Unlogged || t.Unfilled || t.Sealed || !f.Allows(t.Lineage()...)
	})
}

// Matches reports whether a pattern matches any of the names.
func Matches(pattern string, names ...Name) bool {
	// To path.Match a slash is special, and in a name it is not.
	plain := strings.NewReplacer("/", "\x00").Replace
	return slices.ContainsFunc(names, func(name Name) bool {
		text := name.Table
		if strings.Contains(pattern, ".") {
			text = name.Schema + "." + text
		}
		ok, _ := path.Match(plain(pattern), plain(text)) // Validate has seen the pattern
		return ok
	})
}

// MatchesSQL is Matches for any of some valid patterns, as a condition on the pg_class row c in the schema n.
func MatchesSQL(patterns []string) string {
	terms := make([]string, len(patterns))
	for i, pattern := range patterns {
		text := "c.relname::text"
		if strings.Contains(pattern, ".") {
			text = "n.nspname || '.' || c.relname"
		}
		terms[i] = "(" + text + ") COLLATE \"C\" ~ " + server.Literal(regular(pattern))
	}
	return strings.Join(terms, " OR ")
}

// regular turns a pattern into the server's kind of regular expression.
func regular(pattern string) string {
	var (
		out              strings.Builder
		inClass, escaped bool
	)
	for i, b := range []byte(pattern) {
		special := !escaped
		switch escaped = false; {
		case special && b == '\\':
			escaped = true
		case special && !inClass && b == '*':
			out.WriteString(".*")
		case special && !inClass && b == '?':
			out.WriteByte('.')
		case special && ((!inClass && b == '[') || (inClass && b == ']')):
			inClass = !inClass
			out.WriteByte(b)
		case special && inClass && (b == '-' || (b == '^' && pattern[i-1] == '[')):
			out.WriteByte(b)
		case strings.IndexByte(`\.+*?()|[]{}^$-`, b) >= 0:
			out.Write([]byte{'\\', b})
		default:
			out.WriteByte(b)
		}
	}
	return "^" + out.String() + "$"
}
