package standby

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

// Detach removes the agent's schema, and leaves the database writable. It does
// nothing to a database that was never a standby or fenced.
func Detach(ctx context.Context, conn *pgx.Conn, database string) error {
	s, err := readState(ctx, conn)
	if err != nil {
		return err
	} else if s == nil {
		return detachPrimary(ctx, conn, database)
	}
	tables, err := schema.ReadTables(ctx, conn)
	if err != nil {
		return err
	}
	for _, t := range tables {
		before, err := server.Column[string](ctx, conn, `SELECT replaced_identity FROM `+tableTable+`
			WHERE (schema_name, table_name) = ($1, $2) AND replaced_identity <> ''`, t.Schema, t.Table)
		if err == nil && len(before) > 0 {
			err = server.Exec(ctx, conn, t.RestoreIdentity(before[0]))
		}
		if err != nil {
			return fmt.Errorf("restore the replica identity of %s: %w", t.Name, err)
		}
	}
	return server.Exec(ctx, conn, "DROP SCHEMA "+server.Name+" CASCADE", unsetReadOnly(database))
}

func detachPrimary(ctx context.Context, conn *pgx.Conn, database string) error {
	statements := []string{"DROP SCHEMA IF EXISTS " + server.Name + " CASCADE"}
	if fenced, err := Fenced(ctx, conn); err != nil {
		return err
	} else if fenced {
		statements = append(statements, unsetReadOnly(database))
	}
	return server.Exec(ctx, conn, statements...)
}
