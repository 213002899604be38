package schema

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/server"
)

const memberSequencesQuery = `
	SELECT n.nspname, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE c.relkind = 'S' AND ` + member + ` AND ` + UserRelation + ` ORDER BY 1, 2`

// readExtensions adds what a dump of the schema does not say of them.
func (s *Schema) readExtensions(ctx context.Context, conn *pgx.Conn) error {
	installed, err := server.Rows[struct{ Name, Version string }](ctx, conn, `SELECT extname, extversion FROM pg_extension ORDER BY 1`)
	if err != nil {
		return err
	}
	for _, e := range installed {
		s.Versions = append(s.Versions, [2]string{e.Name, e.Version})
	}
	sequences, err := server.Rows[Name](ctx, conn, memberSequencesQuery)
	for _, name := range sequences {
		s.MemberSequences = append(s.MemberSequences, name.SQL())
	}
	return err
}

// Extensions returns the names of the extensions in use.
func (s *Schema) Extensions() (names []string) {
	for _, o := range s.Objects {
		if o.Kind == "EXTENSION" {
			names = append(names, o.Name)
		}
	}
	return names
}

// Version returns the version of an extension, or "" if it is not known.
func (s *Schema) Version(extension string) string {
	for _, pair := range s.Versions {
		if pair[0] == extension {
			return pair[1]
		}
	}
	return ""
}
