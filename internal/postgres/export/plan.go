package export

import (
	"context"
	"fmt"
	"runtime"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/postgres/transfer"
	"github.com/replagent/replagent/watchdog"
)

const (
	// A table is split into ranges of at least rangeBytes, and at most maxRanges.
	rangeBytes = 32 << 20
	maxRanges  = 16
	// samplePages is how many pages are read for each range, to choose its bounds.
	samplePages = 32
	pageBytes   = 8192

	// A table above cachedBytes whose key does not follow its physical order
	// would cost a disk read for each row if it were read by that key.
	cachedBytes    = 1 << 30
	minCorrelation = 0.9

	minParallel, maxParallel = 4, 8
)

// Sizes come from the files, since statistics may be absent or stale.
const sizesQuery = `
	SELECT coalesce(pg_table_size(t.oid), 0), coalesce(pg_relation_size(t.oid), 0),
	  CASE WHEN pg_table_size(t.oid) > $3 THEN coalesce((
	    SELECT abs(s.correlation) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_stats s
	      ON (s.schemaname, s.tablename, s.attname) = (n.nspname, c.relname, t.key::name) AND NOT s.inherited WHERE c.oid = t.oid), 1)
	  ELSE 1 END::float8
	FROM unnest($1::oid[], $2::text[]) WITH ORDINALITY t (oid, key, n) ORDER BY t.n`

type size struct {
	Total, Heap int64
	Correlation float64
}

// Plan prepares a copy of the schema in force, from the journal's head.
func (e *Exporter) Plan(ctx context.Context, id string, work *watchdog.Work) (copy.Plan, error) {
	start, baseline, err := e.capturer.Origin(ctx, work)
	if err != nil {
		return copy.Plan{}, err
	}
	s := baseline.Schema
	plan := copy.Plan{ID: id, Start: start, Parallel: min(max(runtime.NumCPU(), minParallel), maxParallel)}
	meta := transfer.Meta{Schema: baseline.ID, Tables: len(s.Tables), Primary: transfer.Primary{Version: e.db.Version(), Extensions: s.Extensions()}}
	plan.Parts = []copy.Part{{Name: "the schema", Stage: transfer.SchemaStage}}
	err = e.db.Do(ctx, "plan the copy", work, func(conn *pgx.Conn) error {
		if err := conn.QueryRow(ctx, transfer.LocaleQuery).Scan(&meta.Primary.Encoding, &meta.Primary.Locale); err != nil {
			return err
		}
		sizes, err := readSizes(ctx, conn, s.Tables)
		if err != nil {
			return err
		}
		for i, t := range s.Tables {
			ranges, err := split(ctx, conn, t, sizes[i])
			if err != nil {
				return fmt.Errorf("split %s: %w", t.Name, err)
			}
			for _, r := range ranges {
				r.Table, r.Bulky = i, sizes[i].Total > 2*sizes[i].Heap+sliceBytes
				meta.Ranges = append(meta.Ranges, r)
				plan.Parts = append(plan.Parts, copy.Part{Name: t.String(), Size: sizes[i].Total / int64(len(ranges)), Stage: transfer.RangeStage})
			}
		}
		return nil
	})
	if err != nil {
		return copy.Plan{}, err
	}
	plan.Parts = append(plan.Parts, copy.Part{Name: "the rows that changed meanwhile", Stage: transfer.MendStage},
		copy.Part{Name: "the comparison with what the standby has", Stage: transfer.SchemaStage})
	if plan.Meta, err = codec.Marshal(&meta); err != nil || !s.Followed {
		return plan, err
	}
	return plan, e.secure(ctx, plan, s)
}

func readSizes(ctx context.Context, conn *pgx.Conn, tables []*schema.Table) ([]size, error) {
	oids, keys := make([]uint32, len(tables)), make([]string, len(tables))
	for i, t := range tables {
		if oids[i] = t.OID; len(t.Key) > 0 {
			keys[i] = t.Columns[t.Key[0].Column].Name
		}
	}
	return server.Rows[size](ctx, conn, sizesQuery, oids, keys, cachedBytes)
}

// split cuts a table at keys from a sample. Any keys in order would be correct.
func split(ctx context.Context, conn *pgx.Conn, t *schema.Table, s size) ([]transfer.Range, error) {
	if !t.Rereadable() || t.Order == "" || s.Correlation < minCorrelation {
		return []transfer.Range{{Physical: true}}, nil
	}
	ranges, count := []transfer.Range{{}}, min(s.Total/rangeBytes, maxRanges)
	if count < 2 || s.Heap == 0 {
		return ranges, nil
	}
	names, formats := make([]string, len(t.Key)), make([]int16, len(t.Key))
	for i, k := range t.Key {
		names[i], formats[i] = fmt.Sprintf("k%d", i), format(t.Columns[k.Column])
	}
	percent := min(100, 100*float64(count*samplePages*pageBytes)/float64(s.Heap))
	bounds := conn.PgConn().ExecParams(ctx, fmt.Sprintf(`
		SELECT DISTINCT ON (tile) %[1]s FROM (
		  SELECT %[2]s, ntile(%[3]d) OVER (ORDER BY %[2]s) FROM ONLY %[4]s t TABLESAMPLE SYSTEM (%[5]g)) sample (%[1]s, tile)
		WHERE tile > 1 ORDER BY tile, %[1]s`, strings.Join(names, ", "), keyList(t), count, t.SQL(), percent), nil, nil, nil, formats).Read()
	for _, key := range bounds.Rows {
		ranges[len(ranges)-1].Through = key
		ranges = append(ranges, transfer.Range{After: key})
	}
	return ranges, bounds.Err
}
