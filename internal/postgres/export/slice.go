package export

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/mvcc"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

const (
	sliceBytes = 2 << 20
	// fullBytes is where a slice of unexpectedly large rows is cut short.
	fullBytes = 8 << 20
	// maxImports bounds the snapshots that may be lost in a row before a slice begins.
	maxImports = 4

	// Rows must come in order from one process, and by an index if there is one.
	slicePlanner = `SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off; SET LOCAL enable_bitmapscan = off;
		SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL max_parallel_workers_per_gather = 0;
		SET LOCAL synchronize_seqscans = off`
)

var (
	errSnapshotLost = errors.New("the copy's snapshot was lost")
	// errFull abandons a query, and with it the session and its lock.
	errFull = errors.New("the slice is full")
)

// slice calls fn in a transaction that has a table locked against being
// rewritten, under the wanted snapshot if that is still held.
func (j job) slice(ctx context.Context, t *schema.Table, wanted mvcc.Snapshot,
	fn func(conn *pgx.Conn, snapshot mvcc.Snapshot, file uint32) error,
) error {
	if _, _, err := j.schemaOf(ctx, j.copy, j.work); err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		h, err := j.copy.snapshots.get(ctx, wanted)
		if err != nil {
			return err
		}
		err = j.db.Do(ctx, "read "+t.String(), j.work, func(conn *pgx.Conn) error {
			file, err := enter(ctx, conn, t, h)
			if err == nil && j.schema.Followed {
				err = j.unaltered(ctx, conn, t) // before any row can leave
			}
			if err == nil {
				err = fn(conn, h.Snapshot, file)
			}
			if err == nil && j.schema.Followed && slices.ContainsFunc(t.Columns, schema.Column.UserDefined) {
				err = j.unaltered(ctx, conn, t) // the lock does not keep types as they are
			}
			if err != nil {
				return err
			}
			return server.Exec(ctx, conn, "COMMIT")
		})
		if !errors.Is(err, errSnapshotLost) {
			return err
		}
		if j.copy.snapshots.lose(h); attempt == maxImports {
			return err
		}
	}
}

func enter(ctx context.Context, conn *pgx.Conn, t *schema.Table, h *held) (file uint32, err error) {
	results, err := conn.PgConn().Exec(ctx, fmt.Sprintf(`
		BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT %s; %s; %s;
		SELECT pg_current_snapshot(), pg_relation_filenode(%s::regclass)`,
		server.Literal(h.name), slicePlanner, t.Lock(), server.Literal(t.SQL()))).ReadAll()
	// An unknown name, by version, and an exporter that has ended.
	if slices.Contains([]string{"22023", "42704", "55000"}, server.Code(err)) {
		return 0, fmt.Errorf("%w: %w", errSnapshotLost, err)
	} else if err != nil {
		return 0, err
	}
	row := results[len(results)-1].Rows[0]
	if string(row[0]) != h.text {
		return 0, errSnapshotLost // and after a restart of the server, its name is another's
	}
	n, err := strconv.ParseUint(string(row[1]), 10, 32)
	return uint32(n), err
}

// format returns the wire format in which a column travels.
func format(c schema.Column) int16 {
	if c.Binary {
		return pgx.BinaryFormatCode
	}
	return pgx.TextFormatCode
}

// selection returns the list that selects a table's columns, and their formats.
func selection(t *schema.Table) (string, []int16) {
	formats := make([]int16, len(t.Columns))
	return t.Each(func(i int, c schema.Column) string {
		formats[i] = format(c)
		return "t." + server.Ident(c.Name)
	}), formats
}
