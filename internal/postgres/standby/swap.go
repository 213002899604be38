package standby

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/digest"
	"github.com/replagent/replagent/internal/postgres/owner"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/postgres/transfer"
	"github.com/replagent/replagent/watchdog"
)

// The owner cannot reach the agent's schema, so a swap works through these.
const (
	stagedView    = "pg_temp.replagent_staged"
	forgottenView = "pg_temp.replagent_forgotten"
	surplusTable  = "pg_temp.replagent_surplus"
	lostTable     = "pg_temp.replagent_lost"
)

// Of the rows that are to go and those that have arrived, it finds the ones
// that have no twin on the other side. Side is 1 for the former.
const findSurplus = `
	SET LOCAL work_mem = '64MB';
	INSERT INTO ` + surplusTable + ` SELECT side, id FROM (
	  SELECT side, id, pg_catalog.row_number() OVER (PARTITION BY hash, side) AS n, pg_catalog.sum(side) OVER (PARTITION BY hash) AS net
	  FROM (SELECT 1, id, hash FROM (%s) stale (id, hash) UNION ALL SELECT -1, t.ctid, %s FROM (%s) t) both_sides (side, id, hash)) counted
	WHERE n OPERATOR(pg_catalog.<=) pg_catalog.int84mul(net, side);`

// swap is the replacing of one kept table's stale rows with those of its stage.
type swap struct {
	number            int
	real, here, stage *schema.Table
	// stale is nil if every row is.
	stale *digest.Set
}

// swapAll leaves each kept table as one snapshot of the primary saw it, like any other table of a copy.
func (t *Target) swapAll(ctx context.Context, l *loading, work *watchdog.Work) error {
	var swaps []swap
	if err := t.db.Do(ctx, "find the tables to mend", work, func(conn *pgx.Conn) (err error) {
		if swaps, err = l.swaps(ctx, conn); err != nil || len(swaps) == 0 {
			return err
		}
		return owner.Admit(ctx, conn, schema.Owners(slices.Collect(maps.Values(l.staging.here))))
	}); err != nil {
		return err
	}
	for _, s := range swaps {
		if err := t.db.Do(ctx, "mend "+s.real.String(), work, func(conn *pgx.Conn) error {
			return t.swap(ctx, conn, s, owner.Path(l.schema.SearchPath), work)
		}); err != nil {
			return err
		}
	}
	return nil
}

func (l *loading) swaps(ctx context.Context, conn *pgx.Conn) (swaps []swap, err error) {
	cursor, err := readCursor(ctx, conn)
	if err != nil {
		return nil, err
	}
	stale, err := transfer.StaleBuckets(cursor)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", copy.ErrStalePlan, err)
	}
	for number := range stale {
		if l.staging.real[number] == nil {
			return nil, fmt.Errorf("%w: the primary left out rows of a table that was not kept", copy.ErrStalePlan)
		}
	}
	kept, err := readKept(ctx, conn)
	if err != nil {
		return nil, err
	}
	stages, err := server.Column[bool](ctx, conn, `SELECT to_regclass($1::text || number) IS NOT NULL FROM `+keptTable+` ORDER BY number`,
		server.Name+"."+stagePrefix)
	if err != nil {
		return nil, err
	}
	for i, k := range kept {
		s := swap{number: k.Number, real: l.staging.real[k.Number], here: l.staging.here[k.Number], stage: l.into[k.Number]}
		if set, ok := stale[k.Number]; ok && !k.Cleared {
			s.stale = &set
		}
		if !k.Swapped && !s.here.Sealed && (stages[i] || s.stale == nil || s.stale.Len() > 0) {
			swaps = append(swaps, s)
		}
	}
	return swaps, nil
}

// swap deletes before it inserts, so no unique index is in the way, and commits
// only once the rows that it deleted are safe in a file.
func (t *Target) swap(ctx context.Context, conn *pgx.Conn, s swap, path string, work *watchdog.Work) error {
	texts := s.real.Each(func(_ int, c schema.Column) string { return server.Ident(c.Name) + " text" })
	if err := server.Exec(ctx, conn, "BEGIN", createStage(s.stage),
		// The row is one column, since it may already have as many as a view can.
		"CREATE VIEW "+stagedView+" AS SELECT s.ctid, (s.*)::"+s.stage.SQL()+" AS whole FROM "+s.stage.SQL()+" s",
		fmt.Sprintf("CREATE VIEW %s AS SELECT key FROM %s WHERE number = %d", forgottenView, forgottenTable, s.number),
		"CREATE TABLE "+surplusTable+" (side int, id tid)", "CREATE TABLE "+lostTable+" ("+texts+")",
		"GRANT SELECT ON "+stagedView+", "+forgottenView+" TO PUBLIC", "GRANT SELECT, INSERT ON "+surplusTable+", "+lostTable+" TO PUBLIC",
		s.here.Uncheck); err != nil {
		return err
	}
	if err := owner.Run(ctx, conn, s.here.Owner, s.here.Mute+s.statements()+s.here.Unmute, path); err != nil {
		return err
	}
	var removed, added int64
	if err := conn.QueryRow(ctx, `SELECT count(*) FILTER (WHERE side = 1), count(*) FILTER (WHERE side = -1) FROM `+surplusTable,
		pgx.QueryExecModeExec).Scan(&removed, &added); err != nil {
		return err
	}
	if removed > 0 {
		// A first copy finds rows only in an extension that was there before it.
		during := cmp.Or(t.state.resync, &resync{Reason: copy.ReasonEmpty, Began: time.Now()})
		if err := t.aside.rows(during, s.real.Name, t.opts.Logger, work, func(out io.Writer) error {
			_, err := conn.PgConn().CopyTo(ctx, out, "COPY "+lostTable+" TO STDOUT (FORMAT csv, HEADER)")
			return err
		}); err != nil {
			return fmt.Errorf("set rows aside: %w", err)
		}
	}
	err := server.Exec(ctx, conn, s.here.Recheck, "DROP VIEW "+stagedView+", "+forgottenView,
		"DROP TABLE "+surplusTable+", "+lostTable+", "+s.stage.SQL(),
		fmt.Sprintf("UPDATE %s SET swapped = true WHERE number = %d", keptTable, s.number), "COMMIT")
	if err == nil && removed+added > 0 && t.state.resync != nil {
		t.opts.Logger.Info("mended a table", "table", s.real.String(), "rows_removed", removed, "rows_added", added)
	}
	return err
}

func (s swap) statements() string {
	const chosen = "t.ctid OPERATOR(pg_catalog.=) u.id AND u.side OPERATOR(pg_catalog.=) "
	t, hash := s.real, digest.Row(s.real)
	stale := fmt.Sprintf("SELECT t.ctid, %s FROM ONLY %s t", hash, t.SQL())
	if s.stale != nil {
		forgotten := stale + ", " + forgottenView + " f WHERE " + t.KeyIs(func(i int, _ schema.KeyColumn) string { return fmt.Sprintf("f.key[%d]", i+1) })
		if stale += " WHERE " + digest.In(t, *s.stale); t.Rereadable() {
			stale += " UNION " + forgotten
		}
	}
	staged := "SELECT t.ctid"
	for _, c := range t.Columns {
		value := "(t.whole)." + server.Ident(c.Name)
		if !c.Inert {
			value = c.Parse(value)
		} else if c.Null != "" {
			value = c.Cast(value)
		}
		staged += ", " + value + " AS " + server.Ident(c.Name)
	}
	staged += " FROM " + stagedView + " t"

	values := t.Each(func(_ int, c schema.Column) string { return "t." + server.Ident(c.Name) })
	if t.View { // whose old rows nobody needs
		return fmt.Sprintf("DELETE FROM ONLY %s; INSERT INTO %s SELECT %s FROM (%s) t;", t.SQL(), t.Target(), values, staged)
	}
	sql := fmt.Sprintf(findSurplus, stale, hash, staged)
	printed := t.Each(func(_ int, c schema.Column) string {
		return fmt.Sprintf("CASE WHEN pg_catalog.num_nonnulls(t.%s)::pg_catalog.bool THEN pg_catalog.concat(t.%[1]s) END", server.Ident(c.Name))
	})
	sql += fmt.Sprintf("INSERT INTO %s SELECT %s FROM ONLY %s t, %s u WHERE %s 1;", lostTable, printed, t.SQL(), surplusTable, chosen)
	return sql + fmt.Sprintf("DELETE FROM ONLY %s t USING %s u WHERE %s 1;", t.SQL(), surplusTable, chosen) +
		fmt.Sprintf("INSERT INTO %s OVERRIDING SYSTEM VALUE SELECT %s FROM (%s) t, %s u WHERE %s -1;", t.Target(), values, staged, surplusTable, chosen)
}
