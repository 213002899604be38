package standby

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/owner"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/postgres/transfer"
)

const (
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00" // no flags and no extension
	copyTrailer = "\xff\xff"
	stageTable  = "pg_temp.replagent_stage"
	// mendIndex begins the name of an index that lasts only until the copy is finished.
	mendIndex = "replagent_mend_"
)

// rowWriter stores the chunks of a range or of the mend.
//
// Rows go straight into their table by binary COPY. If some arrive as text, or
// the table has code of its owner's, they go through a temporary table, from
// which the owner inserts them.
type rowWriter struct {
	*partWriter
	target *Target
	// loading is set by the first chunk with data. The comparison has none, and does not wait for the schema.
	*loading

	// pipe feeds the COPY that is open for table, and copied has its result.
	pipe   *io.PipeWriter
	copied chan error
	table  int
}

func (w *rowWriter) Write(chunk copy.Chunk) (err error) {
	if len(chunk.Data) == 0 {
		return nil
	}
	if w.loading, err = w.target.load(w.ctx, w.work); err != nil {
		return err
	}
	op, table, body, err := transfer.Parse(chunk.Data, len(w.here))
	if err != nil {
		return err
	}
	if op != transfer.Rows || table != w.table {
		if err := w.endCopy(); err != nil {
			return err
		}
	}
	if err := w.prepare(table); err != nil {
		return err
	}
	if err := w.begin(); err != nil {
		return err
	}
	switch op {
	case transfer.Clear:
		if err := w.staging.remember(w.ctx, w.conn, op, table, nil); err != nil {
			return err
		}
		return server.Exec(w.ctx, w.conn, "TRUNCATE ONLY "+w.here[table].SQL())
	case transfer.Forget:
		return w.forget(table, body)
	}
	if w.pipe == nil {
		if err := w.startCopy(table); err != nil {
			return err
		}
	}
	if _, err := w.pipe.Write(body); err != nil {
		return w.endCopy() // which has the server's reason
	}
	return nil
}

func (w *rowWriter) staged(table int) bool {
	return w.here[table].Code || slices.ContainsFunc(w.into[table].Columns, func(c schema.Column) bool { return !c.Binary })
}

func (w *rowWriter) startCopy(table int) error {
	t := w.into[table]
	into := t.Target()
	if w.staged(table) {
		into = stageTable
		columns := t.Each(func(i int, c schema.Column) string {
			if c.Binary {
				return fmt.Sprintf("c%d %s", i, c.Base)
			}
			return fmt.Sprintf("c%d text", i)
		})
		if err := server.Exec(w.ctx, w.conn, "CREATE TABLE "+stageTable+" ("+columns+")", "GRANT SELECT ON "+stageTable+" TO PUBLIC"); err != nil {
			return err
		}
	}
	reader, writer := io.Pipe()
	conn, copied := w.conn.PgConn(), make(chan error, 1)
	w.pipe, w.copied, w.table = writer, copied, table
	go func() {
		data := io.MultiReader(strings.NewReader(copyHeader), reader, strings.NewReader(copyTrailer))
		// The pipe is closed as soon as the context ends, since the copy may be waiting for it.
		stop := context.AfterFunc(w.ctx, func() { reader.CloseWithError(context.Cause(w.ctx)) })
		_, err := conn.CopyFrom(w.ctx, data, "COPY "+into+" FROM STDIN (FORMAT binary)")
		stop()
		reader.CloseWithError(io.ErrClosedPipe)
		copied <- err
	}()
	return nil
}

func (w *rowWriter) endCopy() error {
	if w.pipe == nil {
		return nil
	}
	_ = w.pipe.Close() // cannot fail
	w.pipe = nil
	if err := <-w.copied; err != nil || !w.staged(w.table) {
		return err
	}
	t, here := w.into[w.table], w.here[w.table]
	values := t.Each(func(i int, c schema.Column) string {
		if c.Binary {
			return fmt.Sprintf("c%d", i)
		}
		return c.Parse(fmt.Sprintf("c%d", i))
	})
	insert := fmt.Sprintf("INSERT INTO %s OVERRIDING SYSTEM VALUE SELECT %s FROM %s;", t.Target(), values, stageTable)
	if !here.Code {
		return server.Exec(w.ctx, w.conn, insert, "DROP TABLE "+stageTable)
	}
	if err := server.Exec(w.ctx, w.conn, here.Uncheck); err != nil {
		return err
	}
	err := owner.Run(w.ctx, w.conn, here.Owner, here.Mute+insert+here.Unmute, owner.Path(w.schema.SearchPath))
	if server.Code(err) == server.CheckViolation {
		return fmt.Errorf("%w: the primary has rows that no longer pass it, so make it NOT VALID there", err)
	} else if err != nil {
		return err
	}
	return server.Exec(w.ctx, w.conn, here.Recheck, "DROP TABLE "+stageTable)
}

// forget deletes rows by key. The table's own indexes come later, since until
// it is mended it may hold a row twice, so it gets one for the purpose.
func (w *rowWriter) forget(table int, body []byte) error {
	t, here := w.into[table], w.here[table]
	r := codec.NewReader(body)
	keys := r.List()
	if len(keys) != len(t.Key) {
		r.Fail()
	}
	if err := r.Err("a chunk of keys"); err != nil {
		return err
	}
	if err := w.staging.remember(w.ctx, w.conn, transfer.Forget, table, keys); err != nil {
		return err
	}
	columns := make([]string, len(t.Key))
	for i, k := range t.Key {
		columns[i] = server.Ident(t.Columns[k.Column].Name) + k.Collate
	}
	if err := server.Exec(w.ctx, w.conn, "SET LOCAL enable_seqscan = off", "SET LOCAL enable_mergejoin = off", here.Mute,
		fmt.Sprintf("CREATE INDEX IF NOT EXISTS %s%d ON %s (%s)", mendIndex, table, t.SQL(), strings.Join(columns, ", "))); err != nil {
		return err
	}
	sql := "DELETE FROM ONLY " + t.SQL() + " t WHERE " + t.KeyIn()
	if _, err := w.conn.PgConn().ExecParams(w.ctx, sql, keys, nil, []int16{pgx.BinaryFormatCode}, nil).Close(); err != nil {
		return err
	}
	return server.Exec(w.ctx, w.conn, here.Unmute)
}

func (w *rowWriter) Commit(reached copy.Progress) error {
	if err := w.endCopy(); err != nil {
		return err
	}
	return w.partWriter.Commit(reached)
}

func (w *rowWriter) Close() error {
	if w.pipe != nil {
		w.pipe.CloseWithError(context.Canceled)
		<-w.copied
	}
	return w.partWriter.Close()
}
