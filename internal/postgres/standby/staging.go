package standby

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/postgres/transfer"
)

// staging holds the rows that arrive for kept tables. These have their unique
// indexes, which rows from several snapshots could break, and so are left alone
// until all has arrived.
type staging struct {
	// real has the primary's description of each kept table, and here the standby's, by its index.
	real, here map[int]*schema.Table

	mu   sync.Mutex
	made map[int]bool
}

// divert makes each kept table's rows go to a table of the agent's own.
func (l *loading) divert(kept []keptRow) {
	l.staging = staging{real: map[int]*schema.Table{}, here: map[int]*schema.Table{}, made: map[int]bool{}}
	l.into = slices.Clone(l.schema.Tables)
	for _, k := range kept {
		i := k.Number
		l.staging.real[i], l.staging.here[i] = l.into[i], l.here[i]
		l.into[i] = stageOf(l.into[i], i)
		l.here[i] = l.into[i]
	}
}

// stageOf describes a table with the same columns, in which nothing runs code of a user's.
func stageOf(t *schema.Table, number int) *schema.Table {
	stage := &schema.Table{Name: schema.Name{Schema: server.Name, Table: fmt.Sprint(stagePrefix, number)}, Key: t.Key}
	for _, c := range t.Columns {
		if !c.Inert {
			c.Base, c.Carrier = "pg_catalog.text", "pg_catalog.text"
		}
		c.Type, c.Null = c.Base, ""
		stage.Columns = append(stage.Columns, c)
	}
	return stage
}

func createStage(stage *schema.Table) string {
	columns := stage.Each(func(_ int, c schema.Column) string { return server.Ident(c.Name) + " " + c.Base })
	return "CREATE TABLE IF NOT EXISTS " + stage.SQL() + " (" + columns + ")"
}

// prepare makes a kept table's stage, in a transaction of its own since ranges share it.
func (w *rowWriter) prepare(table int) error {
	s := &w.staging
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.real[table] == nil || s.made[table] {
		return nil
	}
	err := w.db.Use(w.ctx, func(conn *pgx.Conn) error { return server.Exec(w.ctx, conn, createStage(w.into[table])) })
	s.made[table] = err == nil
	return err
}

// remember notes, for the swap, which of a kept table's own rows an operation removes.
func (s *staging) remember(ctx context.Context, conn *pgx.Conn, op transfer.Op, table int, keys [][]byte) error {
	if s.real[table] == nil {
		return nil
	}
	sql := fmt.Sprintf("UPDATE %s SET cleared = true WHERE number = %d", keptTable, table)
	if op == transfer.Forget {
		columns := make([]string, len(keys))
		for i := range keys {
			columns[i] = fmt.Sprintf("unnest($%d::text[])", i+1)
		}
		sql = fmt.Sprintf("INSERT INTO %s SELECT %d, ARRAY[%s]", forgottenTable, table, strings.Join(columns, ", "))
	}
	_, err := conn.PgConn().ExecParams(ctx, sql, keys, nil, []int16{pgx.BinaryFormatCode}, nil).Close()
	return err
}
