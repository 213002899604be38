package digest

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

const (
	// slicePages is the least that one statement reads. Each returns a row for
	// every bucket, so it reads at least as many pages as there are buckets.
	slicePages = 8192
	// rowsPerPage is the guess for a table with no statistics.
	rowsPerPage = 60

	// Planner has a transaction hash in one process, from the table itself and in memory.
	Planner = `SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off; SET LOCAL enable_indexonlyscan = off;
		SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off; SET LOCAL enable_tidscan = on; SET LOCAL enable_hashagg = on;
		SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL work_mem = '64MB'; SET LOCAL constraint_exclusion = off`

	pagesOf = `pg_relation_size(%s) / current_setting('block_size')::int8`
)

// Scan goes through a table a slice at a time, so that no lock is held for long.
// All slices must be read under one snapshot, and from one file.
type Scan struct {
	pages, next int64
	measured    bool
}

// Done reports whether every slice has been read.
func (s *Scan) Done() bool { return s.measured && s.next >= s.pages }

// slice returns the FROM and WHERE clauses of the next slice, and where it ends.
// The table is measured after the snapshot was taken, so later pages hold nothing visible.
func (s *Scan) slice(ctx context.Context, conn *pgx.Conn, t *schema.Table, pages int64) (clauses string, end int64, err error) {
	if !s.measured {
		err = each(ctx, conn, "SELECT "+fmt.Sprintf(pagesOf, server.Literal(t.SQL())), func(row [][]byte) (err error) {
			s.pages, err = strconv.ParseInt(string(row[0]), 10, 64)
			return err
		})
		s.measured = err == nil
	}
	end = min(s.next+pages, s.pages)
	return fmt.Sprintf(`FROM ONLY %s t WHERE t.ctid OPERATOR(pg_catalog.>=) '(%d,0)' AND t.ctid OPERATOR(pg_catalog.<) '(%d,0)'`,
		t.SQL(), s.next, end), end, err
}

// Tally sums the buckets of one table.
type Tally struct {
	Scan
	Sums  []uint64
	table *schema.Table
}

// NewTally returns a tally of n buckets that has read nothing.
func NewTally(t *schema.Table, n int) *Tally { return &Tally{table: t, Sums: make([]uint64, n)} }

// Step adds the next slice, in a transaction that has the table locked and has
// run [Planner]. If it fails, the tally is as it was.
func (t *Tally) Step(ctx context.Context, conn *pgx.Conn) error {
	return t.step(ctx, conn, func(sql string, fn func([][]byte) error) error { return each(ctx, conn, sql, fn) })
}

// querier runs a query that reads a user's table.
type querier func(sql string, fn func(row [][]byte) error) error

func (t *Tally) step(ctx context.Context, conn *pgx.Conn, query querier) error {
	n := len(t.Sums)
	from, end, err := t.slice(ctx, conn, t.table, int64(max(slicePages, n)))
	if err != nil || t.Done() {
		return err
	}
	sql := fmt.Sprintf("SELECT %s, pg_catalog.sum(%s) %s GROUP BY 1", Bucket(t.table, n), Row(t.table), from)
	if len(t.table.Key) == 0 {
		sql = fmt.Sprintf("SELECT %s, pg_catalog.sum(h) FROM (SELECT %s AS h %s OFFSET 0) t GROUP BY 1", bucketOf("h", n), Row(t.table), from)
	}
	sums := make([]uint64, n)
	if err := query(sql, func(row [][]byte) error {
		bucket := wrapped(row[0])
		if bucket >= uint64(n) {
			return errors.New("the server named a bucket that does not exist")
		}
		sums[bucket] = wrapped(row[1])
		return nil
	}); err != nil {
		return err
	}
	for i, sum := range sums {
		t.Sums[i] += sum
	}
	t.next = end
	return nil
}

// wrapped reads a whole number of any size, modulo 2^64.
func wrapped(text []byte) (n uint64) {
	if len(text) > 0 && text[0] == '-' {
		return -wrapped(text[1:])
	}
	for _, digit := range text {
		n = n*10 + uint64(digit-'0')
	}
	return n
}

// each runs a query that is never prepared, so that nothing in the session can stand in for it.
func each(ctx context.Context, conn *pgx.Conn, sql string, fn func(row [][]byte) error) (err error) {
	rows := conn.PgConn().ExecParams(ctx, sql, nil, nil, nil, nil)
	for err == nil && rows.NextRow() {
		err = fn(rows.Values())
	}
	_, failed := rows.Close()
	return errors.Join(err, failed)
}

// Estimate returns about how many rows each table has.
func Estimate(ctx context.Context, conn *pgx.Conn, tables []*schema.Table) ([]int64, error) {
	return server.Column[int64](ctx, conn, `
		SELECT coalesce(`+fmt.Sprintf(pagesOf, "t.oid")+` * CASE WHEN reltuples > 0 AND relpages > 0 THEN reltuples / relpages ELSE $2 END, 0)::int8
		FROM unnest($1::oid[]) WITH ORDINALITY t (oid, n) LEFT JOIN pg_class c ON c.oid = t.oid ORDER BY t.n`, schema.OIDs(tables), rowsPerPage)
}
