package sequence

import (
	"context"
	"fmt"
	"math/big"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

const (
	// Margin is how many values are skipped, unless that is more than one in
	// marginShare of those that are left.
	Margin      = 100_000
	marginShare = 100
)

// A column draws on a sequence if its default is just the next value, or if it
// owns the sequence and has no default. Each row has SQL for the last value
// that such columns hold within the sequence's range. OFFSET 0 keeps to index
// lookups, since a new replica's catalog has no statistics to plan joins by.
const listQuery = `
	WITH drawn (seq, rel, attnum) AS MATERIALIZED (
	  SELECT objid, refobjid, refobjsubid FROM pg_depend
	  WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype IN ('a', 'i') AND refobjsubid > 0
	    AND NOT EXISTS (SELECT FROM pg_attrdef WHERE (adrelid, adnum) = (refobjid, refobjsubid))
	  UNION SELECT refobjid, adrelid, adnum FROM pg_depend JOIN pg_attrdef d ON d.oid = objid
	  WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass
	    AND adbin::text !~ 'OPEXPR'
	), held AS MATERIALIZED (
	  SELECT DISTINCT seq, a.attrelid, a.attname FROM drawn LEFT JOIN LATERAL pg_partition_tree(rel) part ON true,
	  LATERAL (SELECT attrelid, attname, attnum, atttypid FROM pg_attribute WHERE attrelid = coalesce(part.relid::oid, rel)
	    AND attname = (SELECT attname FROM pg_attribute WHERE attrelid = rel AND attnum = drawn.attnum::int2) OFFSET 0) a
	  WHERE (SELECT relkind = 'r' AND relpersistence <> 't' FROM pg_class WHERE oid = a.attrelid)
	    AND (SELECT typoutput FROM pg_type WHERE oid = a.atttypid) IN ('int2out'::regproc, 'int4out'::regproc, 'int8out'::regproc, 'numeric_out'::regproc)
	    AND (NOT $1 OR EXISTS (SELECT FROM pg_index i JOIN pg_class x ON x.oid = indexrelid JOIN pg_am m ON m.oid = x.relam
	      WHERE indrelid = a.attrelid AND indkey[0] = a.attnum AND indisvalid AND indpred IS NULL AND amname = 'btree' OFFSET 0))
	)
	SELECT c.oid::regclass::text, seqincrement, CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END,
	  ARRAY(SELECT format('SELECT %s(%I)::int8 FROM ONLY %s WHERE %2$I BETWEEN %4$L::int8 AND %5$L::int8',
	      CASE WHEN seqincrement > 0 THEN 'max' ELSE 'min' END, attname, attrelid::regclass, seqmin, seqmax)
	    FROM held WHERE seq = c.oid AND NOT seqcycle)
	FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE ` + schema.UserRelation

type sequence struct {
	Name      string
	Step, End int64
	Columns   []string
}

// Advance moves each sequence past the values in its columns, and then by the
// margin. If exact is set the sequences are known to be the primary's own, so
// there is no margin, and no table is scanned for want of an index.
func Advance(ctx context.Context, conn *pgx.Conn, exact bool) error {
	all, err := server.Rows[sequence](ctx, conn, listQuery, exact)
	if err != nil {
		return fmt.Errorf("list the sequences: %w", err)
	}
	for _, s := range all {
		if err := s.advance(ctx, conn, exact); err != nil {
			return fmt.Errorf("move the sequence %s: %w", s.Name, err)
		}
	}
	return nil
}

func (s sequence) advance(ctx context.Context, conn *pgx.Conn, exact bool) error {
	var (
		last   int64
		called bool
		used   []int64
	)
	query := "SELECT NULL::int8"
	for _, column := range s.Columns {
		query += " UNION ALL " + column
	}
	// Each query is used once, so it is not worth preparing.
	if err := conn.QueryRow(ctx, "SELECT last_value, is_called, array_remove(ARRAY("+query+"), NULL) FROM "+s.Name,
		pgx.QueryExecModeExec).Scan(&last, &called, &used); err != nil {
		return err
	}
	to, moved := s.beyond(last, called, used, exact)
	if !moved {
		return nil
	}
	_, err := conn.Exec(ctx, `SELECT setval($1::text::regclass, $2)`, s.Name, to)
	return err
}

// beyond returns the value to count as the last one given out. It keeps to the
// sequence's own steps, which may be what keeps it apart from another.
func (s sequence) beyond(last int64, called bool, used []int64, exact bool) (to int64, moved bool) {
	// stepsTo counts the steps from last that do not pass a value, and is negative behind last.
	stepsTo := func(value int64) *big.Int {
		n, step := big.NewInt(value), big.NewInt(s.Step)
		if n.Sub(n, big.NewInt(last)); s.Step < 0 {
			n.Neg(n)
		}
		return n.Div(n, step.Abs(step))
	}
	steps := new(big.Int)
	for _, value := range used {
		if n := stepsTo(value); n.Cmp(steps) >= 0 {
			steps, moved = n, !called || n.Sign() > 0
		}
	}
	if !exact {
		margin := stepsTo(s.End)
		if margin.Sub(margin, steps).Div(margin, big.NewInt(marginShare)); margin.Cmp(big.NewInt(Margin)) > 0 {
			margin.SetInt64(Margin)
		}
		steps, moved = steps.Add(steps, margin), moved || margin.Sign() > 0
	}
	return steps.Mul(steps, big.NewInt(s.Step)).Add(steps, big.NewInt(last)).Int64(), moved
}
