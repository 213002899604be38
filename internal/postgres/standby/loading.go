package standby

import (
	"bytes"
	"context"
	"fmt"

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
		tables, err := schema.ReadTables(ctx, conn)
		if err != nil {
			return err
		}
		byName := map[schema.Name]*schema.Table{}
		for _, table := range tables {
			byName[table.Name] = table
		}
		for _, table := range l.schema.Tables {
			if byName[table.Name] == nil {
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

func readSchema(ctx context.Context, conn *pgx.Conn) (*schema.Schema, error) {
	chunks, err := server.Column[[]byte](ctx, conn, `SELECT data FROM `+schemaTable+` ORDER BY start`)
	if err != nil {
		return nil, err
	}
	return codec.Unmarshal[schema.Schema]("the copy's schema", bytes.Join(chunks, nil))
}
