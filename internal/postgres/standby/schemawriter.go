package standby

import (
	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/restore"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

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
	batch.Queue(listTablesSQL, schemas, names, identities)
	batch.Queue(`UPDATE `+stateTable+` SET search_path = $1`, s.SearchPath)
	w.target.state.searchPath = s.SearchPath
	return w.conn.SendBatch(w.ctx, &batch).Close()
}
