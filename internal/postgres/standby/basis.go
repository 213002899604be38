package standby

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/digest"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/postgres/transfer"
	"github.com/replagent/replagent/watchdog"
)

const (
	// bucketRows weighs the sum of each bucket against the rows sent for one that differs.
	bucketRows = 64
	// These keep a basis within copy.MaxBasis, at 9 bytes a sum and 160 for a
	// table's name and the rest. Further tables, the smallest, are sent whole.
	maxBasisBuckets = 1 << 18
	maxBasisTables  = 10000
)

// basis is what the primary is told about the kept tables.
type basis struct {
	// hashed holds for the whole of a plan, since no kept table changes before its finish.
	plan   string
	hashed map[uint32]transfer.Kept
	told   map[schema.Name]transfer.Kept
}

// Basis describes the tables that a resync keeps, by the sums of their buckets.
func (t *Target) Basis(ctx context.Context, work *watchdog.Work) ([]byte, error) {
	if t.basis.told = nil; t.state.resync == nil {
		return nil, nil
	}
	session, err := digest.Connect(ctx, t.db)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	if _, err := session.Snapshot(ctx); err != nil {
		return nil, err
	}
	var wanted []bucketed
	if err := session.Catalog(ctx, work, func(conn *pgx.Conn) (err error) {
		wanted, err = t.chooseBasis(ctx, conn)
		return err
	}); err != nil {
		return nil, err
	}
	told := map[schema.Name]transfer.Kept{}
	for _, table := range wanted {
		kept, ok := t.basis.hashed[table.OID]
		if table.buckets == 0 {
			kept = transfer.Kept{}
		} else if !ok {
			kept.Scheme = digest.Scheme(table.Table)
			if kept.Sums, err = session.Sums(ctx, table.Table, table.buckets, work); server.Permanent(err) {
				t.opts.Logger.Warn("a table cannot be hashed, and will be sent whole", "table", table.String(), "error", err)
				continue
			} else if err != nil {
				return nil, err
			}
			t.basis.hashed[table.OID] = kept
		}
		told[table.Name] = kept
	}
	t.basis.told = told
	return codec.Marshal(&transfer.Basis{Tables: told})
}

// bucketed is a table of the basis. It has no buckets if the primary needs its sums no longer.
type bucketed struct {
	*schema.Table
	buckets int
}

func (t *Target) chooseBasis(ctx context.Context, conn *pgx.Conn) ([]bucketed, error) {
	cursor, err := readCursor(ctx, conn)
	if err != nil {
		return nil, err
	}
	if t.basis.plan != cursor.Plan.ID {
		t.basis = basis{plan: cursor.Plan.ID, hashed: map[uint32]transfer.Kept{}}
	}
	tables, err := schema.ReadTables(ctx, conn)
	if err != nil {
		return nil, err
	}
	// Those of an extension are sent whole, since it may yet be made anew with rows in them.
	tables = slices.DeleteFunc(schema.Filter{}.Replicated(tables), (*schema.Table).Prefilled)
	rows, err := digest.Estimate(ctx, conn, tables)
	if err != nil {
		return nil, err
	}
	return withoutSettled(ctx, conn, cursor, deal(tables, rows))
}

// deal shares out the buckets.
func deal(tables []*schema.Table, rows []int64) []bucketed {
	var total int64
	for _, n := range rows {
		total += n
	}
	each := max(bucketRows, total/maxBasisBuckets+1)
	all := make([]bucketed, len(tables))
	for i, table := range tables {
		all[i] = bucketed{table, int(rows[i]/each) + 1}
	}
	slices.SortStableFunc(all, func(a, b bucketed) int { return b.buckets - a.buckets })
	return all[:min(len(all), maxBasisTables)]
}

// withoutSettled leaves out the tables that were made anew, and the buckets of those that are compared.
func withoutSettled(ctx context.Context, conn *pgx.Conn, cursor copy.Cursor, all []bucketed) ([]bucketed, error) {
	if !cursor.Parts[transfer.SchemaPart].Done {
		return all, nil
	}
	meta, err := transfer.ReadMeta(cursor.Plan)
	if err != nil {
		return nil, err
	}
	progress := cursor.Parts[meta.ComparePart()]
	comparison, err := transfer.ReadComparison(progress.Mark)
	if err != nil {
		return nil, err
	}
	kept, err := readKept(ctx, conn)
	compared := map[schema.Name]bool{}
	for _, k := range kept {
		_, done := comparison.Tables[k.Number]
		compared[schema.Name{Schema: k.Schema, Table: k.Table}] = done || progress.Done
	}
	var left []bucketed
	for _, table := range all {
		if done, ok := compared[table.Name]; done {
			left = append(left, bucketed{Table: table.Table})
		} else if ok {
			left = append(left, table)
		}
	}
	return left, err
}
