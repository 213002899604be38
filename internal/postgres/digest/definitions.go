package digest

import (
	"regexp"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

var (
	// The agent sets a full identity where it needs one. Only version 18 names a
	// NOT NULL, and it spells one on an inherited column in its own way.
	fullIdentity   = regexp.MustCompile(`(?m)^ALTER TABLE ONLY .* REPLICA IDENTITY FULL;$`)
	namedNotNull   = regexp.MustCompile(`CONSTRAINT (?:"(?:[^"]|"")*"|\S+) NOT NULL`)
	inheritNotNull = regexp.MustCompile(`(?m)^ALTER TABLE ONLY .* ALTER COLUMN .* SET NOT NULL;$|,?\n {4}NOT NULL (?:"(?:[^"]|"")*"|[^\s,]+)`)
	leadingComma   = regexp.MustCompile(`\A(CREATE .* \(),`)
	// A privilege that came with version 17.
	maintain = regexp.MustCompile(`,MAINTAIN\b`)
)

// Definition is an object of a schema, with a hash of its name, its owner and
// the statements that make it.
type Definition struct {
	*schema.Object
	Hash uint64
}

// Definitions returns the user's objects. An object and its restored copy have
// the same hash, on any supported version.
func Definitions(s *schema.Schema) (all []Definition) {
	for _, o := range s.Objects {
		if o.Namespace == server.Name || (o.Namespace == "" && strings.TrimPrefix(o.Name, "SCHEMA ") == server.Name) {
			continue
		}
		// Who installed an extension, and the words that come with its version, are the server's own.
		if o.Kind == "COMMENT" && strings.HasPrefix(o.Name, "EXTENSION ") {
			continue
		}
		all = append(all, Definition{o, xxh3.HashString(strings.Join([]string{o.String(), o.Owner, o.AccessMethod, essence(o)}, "\x00"))})
	}
	return all
}

func essence(o *schema.Object) string {
	text := o.Define
	switch o.Kind {
	case "ACL", "DEFAULT ACL":
		lines := strings.Split(maintain.ReplaceAllString(text, ""), "\n")
		slices.Sort(lines)
		text = strings.Join(lines, "\n")
	case "TABLE", "FOREIGN TABLE", "DOMAIN":
		text = namedNotNull.ReplaceAllString(fullIdentity.ReplaceAllString(text, ""), "NOT NULL")
		text = leadingComma.ReplaceAllString(inheritNotNull.ReplaceAllString(text, ""), "$1")
	}
	return canonical(text)
}
