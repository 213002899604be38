package standby

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/postgres/transfer"
	"github.com/replagent/replagent/watchdog"
)

// loading is what the parts of a copy share once its tables exist.
type loading struct {
	schema *schema.Schema
	// into has the table that takes the rows of each of the schema's, and here the standby's own description of it.
	into, here []*schema.Table
	staging    staging
}

// OpenPart prepares to write one part of the copy.
func (t *Target) OpenPart(ctx context.Context, part int, work *watchdog.Work) (copy.PartWriter, error) {
	w := &partWriter{ctx: ctx, db: t.db, part: part, work: work}
	if part == transfer.SchemaPart {
		return &schemaWriter{partWriter: w, target: t}, nil
	}
	return &rowWriter{partWriter: w, target: t}, nil
}

func (t *Target) load(ctx context.Context, work *watchdog.Work) (*loading, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.loading != nil {
		return t.loading, nil
	}
	l := &loading{}
	err := t.db.Do(ctx, "read the copy's schema", work, func(conn *pgx.Conn) (err error) {
		if l.schema, err = readSchema(ctx, conn); err != nil {
			return err
		}
		tables, err := schema.ReadTablesAndViews(ctx, conn)
		if err != nil {
			return err
		}
		byName := map[schema.Name]*schema.Table{}
		for _, table := range tables {
			byName[table.Name] = table
		}
		for _, table := range l.schema.Tables {
			if err := fits(table, byName[table.Name]); err != nil {
				return err
			} else if byName[table.Name] == nil {
				return fmt.Errorf("%w: the table %s is gone from the standby", copy.ErrStalePlan, table.Name)
			}
			l.here = append(l.here, byName[table.Name])
		}
		kept, err := readKept(ctx, conn)
		l.divert(kept)
		return err
	})
	if err != nil {
		return nil, err
	}
	t.loading = l
	return l, nil
}

// fits fails for an extension's table that the standby cannot hold. The agent did not make it, so no new copy would help.
func fits(sent, here *schema.Table) error {
	const leaveOut = ", or list it in tables.exclude on the primary"
	shape := func(t *schema.Table) (columns []string) {
		for _, c := range t.Columns {
			columns = append(columns, fmt.Sprint(c.Name, " ", c.Type, " ", c.Modifier))
		}
		slices.Sort(columns)
		return columns
	}
	switch {
	case !sent.Member:
	case here == nil:
		return fmt.Errorf("%s belongs to an extension, and is absent here or the agent's role may not write it: "+
			"install the primary's version and make the role a member of its owner"+leaveOut, sent.Name)
	case !slices.Equal(shape(sent), shape(here)):
		return fmt.Errorf("%s belongs to an extension, and has other columns here than on the primary: "+
			"give both the same version, and the same alterations"+leaveOut, sent.Name)
	}
	return nil
}

func readSchema(ctx context.Context, conn *pgx.Conn) (*schema.Schema, error) {
	chunks, err := server.Column[[]byte](ctx, conn, `SELECT data FROM `+schemaTable+` ORDER BY start`)
	if err != nil {
		return nil, err
	}
	return codec.Unmarshal[schema.Schema]("the copy's schema", bytes.Join(chunks, nil))
}
