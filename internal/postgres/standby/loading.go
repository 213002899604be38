package standby

import (
	"bytes"
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/restore"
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

// partWriter holds the transaction that a part's chunks and its progress share.
type partWriter struct {
	ctx  context.Context
	db   *server.DB
	part int
	work *watchdog.Work

	conn    *pgx.Conn
	release func(error)
	unwatch func()
}

func (w *partWriter) begin() (err error) {
	if w.conn != nil {
		return nil
	}
	if w.conn, w.release, err = w.db.Acquire(w.ctx); err != nil {
		return err
	}
	w.unwatch = w.db.Watch(w.ctx, w.conn.PgConn().PID(), "store the copy", w.work)
	return server.Exec(w.ctx, w.conn, "BEGIN")
}

func (w *partWriter) end(err error) {
	if w.conn != nil {
		w.unwatch()
		w.release(err)
		w.conn = nil
	}
}

func (w *partWriter) Commit(reached copy.Progress) error {
	err := w.begin()
	if err == nil {
		err = storeProgress(w.ctx, w.conn, w.part, reached)
	}
	if err == nil {
		err = server.Exec(w.ctx, w.conn, durably)
	}
	w.end(err)
	return err
}

func (w *partWriter) Close() error {
	w.end(context.Canceled)
	return nil
}

// schemaWriter stores the schema, and builds its tables before the part counts as done.
type schemaWriter struct {
	*partWriter
	target *Target
	// misled is set if a table of the basis was made anew.
	misled bool
}

func (w *schemaWriter) Write(chunk copy.Chunk) error {
	r := codec.NewReader(chunk.Data)
	start, data := int64(r.Uint()), r.Rest()
	if err := r.Err("a chunk of the schema"); err != nil {
		return err
	}
	if err := w.begin(); err != nil {
		return err
	}
	if _, err := w.conn.Exec(w.ctx, `DELETE FROM `+schemaTable+` WHERE start >= $1`, start); err != nil {
		return err
	}
	_, err := w.conn.Exec(w.ctx, `INSERT INTO `+schemaTable+` VALUES ($1, $2)`, start, data)
	return err
}

func (w *schemaWriter) Commit(reached copy.Progress) error {
	if reached.Done {
		if err := w.build(); err != nil {
			return err
		}
	}
	if err := w.partWriter.Commit(reached); err != nil || !w.misled {
		return err
	}
	return ErrNewBasis
}

func (w *schemaWriter) build() error {
	if err := w.begin(); err != nil {
		return err
	}
	s, err := readSchema(w.ctx, w.conn)
	if err != nil {
		return err
	}
	restorer := restore.Restorer{DB: w.db, Schema: s, Work: w.work, Logger: w.target.opts.Logger}
	kept, err := w.target.makeTables(w.ctx, &restorer, w.work)
	if err != nil {
		return err
	}
	if err := w.db.Do(w.ctx, "guard the tables against writes", w.work, func(conn *pgx.Conn) error {
		return server.ExecEach(w.ctx, conn, guardQuery)
	}); err != nil {
		return err
	}
	replaced := map[schema.Name]string{}
	for i, t := range s.Tables {
		replaced[t.Name] = s.Identities[i]
	}
	var schemas, names, identities []string
	for _, o := range s.Objects {
		if o.Kind == "TABLE" {
			schemas, names = append(schemas, o.Namespace), append(names, o.Name)
			identities = append(identities, replaced[schema.Name{Schema: o.Namespace, Table: o.Name}])
		}
	}
	var batch pgx.Batch
	w.misled = w.target.keep(&batch, s, kept)
	batch.Queue(`DELETE FROM ` + tableTable)
	batch.Queue(`INSERT INTO `+tableTable+` SELECT * FROM unnest($1::text[], $2::text[], $3::text[])`, schemas, names, identities)
	batch.Queue(`UPDATE `+stateTable+` SET search_path = $1`, s.SearchPath)
	w.target.state.searchPath = s.SearchPath
	return w.conn.SendBatch(w.ctx, &batch).Close()
}
