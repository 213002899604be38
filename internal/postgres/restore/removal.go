package restore

import (
	"regexp"
	"slices"
	"strings"

	"github.com/replagent/replagent/internal/postgres/schema"
)

var (
	granted = regexp.MustCompile(`^GRANT (.+) TO (.+?)(?: WITH GRANT OPTION)?;$`)
	revoked = regexp.MustCompile(`^REVOKE (.+) FROM (.+);$`)
	comment = regexp.MustCompile(`^(COMMENT ON (?:"[^"]*"|[^"'])+?) IS E?'`)
	ownedBy = regexp.MustCompile(`^(ALTER SEQUENCE (?:"[^"]*"|[^" ])+) OWNED BY `)
)

// removal returns the statements that take an object away, or "" if there are
// none. One that cannot go by itself takes with it the host that it belongs to.
func (s *survey) removal(o *schema.Object) (statements string, host *schema.Object) {
	if statements = undo(o); statements != "" || o.Kind == "DEFAULT ACL" {
		return statements, o
	}
	if slices.ContainsFunc(s.surplus, func(other *schema.Object) bool { return slices.Contains(o.Needs, other.ID) }) {
		return "", o // it goes with that one
	}
	for _, other := range s.here.Objects {
		namesake := other.Namespace == o.Namespace && other.Name == o.Name
		if slices.Contains(o.Needs, other.ID) && other.Drop != "" && (namesake || (host == nil && other.Kind == "TABLE")) {
			host = other
		}
	}
	if host == nil {
		return "", o
	}
	return undo(host), host
}

func undo(o *schema.Object) string {
	drop := strings.TrimSuffix(strings.TrimSuffix(o.Drop, ";\n"), " CASCADE")
	switch {
	case o.Kind == "ACL":
		return ungrant(o.Define)
	case o.Kind == "ROW SECURITY":
		return strings.Replace(o.Define, " ENABLE ROW LEVEL SECURITY;", " DISABLE ROW LEVEL SECURITY;", 1)
	case comment.MatchString(o.Define):
		return comment.FindStringSubmatch(o.Define)[1] + " IS NULL"
	case ownedBy.MatchString(o.Define):
		return ownedBy.FindStringSubmatch(o.Define)[1] + " OWNED BY NONE"
	case o.Kind == "DEFAULT":
		return drop
	case strings.HasPrefix(drop, "DROP "), strings.HasSuffix(o.Kind, "CONSTRAINT") && drop != "":
		return drop + " CASCADE"
	}
	return ""
}

// ungrant reverses what pg_dump wrote. What a grantee passed on goes with that grantee's own right.
func ungrant(define string) string {
	var statements []string
	passedOn := false
	for line := range strings.SplitSeq(strings.TrimSpace(define), "\n") {
		switch {
		case strings.Contains(line, "SET SESSION AUTHORIZATION"):
			passedOn = !passedOn
		case passedOn:
		case granted.MatchString(line):
			statements = append(statements, granted.ReplaceAllString(line, "REVOKE $1 FROM $2 CASCADE;"))
		case revoked.MatchString(line):
			statements = append(statements, revoked.ReplaceAllString(line, "GRANT $1 TO $2;"))
		default:
			return ""
		}
	}
	slices.Reverse(statements)
	return strings.Join(statements, "\n")
}

// endangered lists the tables that dropping the surplus may drop, or take a column from.
func (s *survey) endangered() (names []schema.Name) {
	gone := map[int]bool{}
	for _, o := range s.surplus {
		_, host := s.removal(o)
		gone[host.ID] = true
	}
	schema.Cascade(s.here.Objects, gone)
	tables := map[schema.Name]bool{}
	for _, o := range s.here.Objects {
		if name := (schema.Name{Schema: o.Namespace, Table: o.Name}); o.Kind == "TABLE" && gone[o.ID] {
			tables[name], names = true, append(names, name)
		}
	}
	// A partition goes with the table that it is attached to.
	for _, t := range s.here.Tables {
		if !tables[t.Name] && slices.ContainsFunc(t.Ancestors, func(name schema.Name) bool { return tables[name] }) {
			names = append(names, t.Name)
		}
	}
	return names
}
