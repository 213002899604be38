package ddl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

// ErrDisturbed means that the triggers must be installed again.
var ErrDisturbed = errors.New("the event triggers were dropped, disabled or unpublished")

// Inventory is what a primary's catalog held at one audit.
type Inventory struct {
	// Versions has every object, by its address.
	Versions map[string]int64
	Roles    map[uint32]string
	// Tables are those to replicate, and Published their entries in the publication.
	Tables    []*schema.Table
	Published []uint32
}

// Findings is what changed between two inventories.
type Findings struct {
	*Inventory
	// Command has a standby match each object that changed, which it nearly always does already. It may be nil.
	Command []byte
	// Lost says how rows changed with no trace in the stream, if they did.
	Lost string
	// Misfit is set if the publication does not list just the chosen tables, each with a replica identity.
	Misfit bool

	// vouchers are the triggers' notes, and doubted the OIDs of what they described under an old snapshot.
	vouchers []string
	doubted  []uint32
}

type item struct {
	Class, Object uint32
	Sub           int
	Address       string
	Version       int64
}

const statesQuery = `
	SELECT state::text FROM (SELECT object, sub, replagent.audited(class, object, sub) AS state
	  FROM unnest($1::oid[], $2::oid[], $3::int[]) o (class, object, sub) OFFSET 0) s
	WHERE state IS NOT NULL ORDER BY state -> 'rank', state -> 'depth', object, sub`

// An index that DROP INDEX CONCURRENTLY has given up on is gone, although its command has not ended.
const abandonedQuery = `
	SELECT jsonb_build_object('sql', format('DROP INDEX %I.%I', a -> 'names' ->> 0, a -> 'names' ->> 1), 'drops', a)::text
	FROM unnest($1::text[]::jsonb[]) a WHERE a ->> 'type' = 'index'`

// Audit compares the catalog, as the session's repeatable-read transaction sees it,
// with an earlier inventory, which may be nil. It finds what fires no trigger, such
// as REASSIGN OWNED, and checks the triggers' own work.
func Audit(ctx context.Context, conn *pgx.Conn, c Capture, filter schema.Filter, before *Inventory) (*Findings, error) {
	if now, err := current(ctx, conn); err != nil {
		return nil, err
	} else if now != c {
		return nil, ErrDisturbed
	}
	items, err := server.Rows[item](ctx, conn, `SELECT * FROM replagent.inventory()`)
	if err != nil {
		return nil, err
	}
	f := &Findings{Inventory: &Inventory{Versions: make(map[string]int64, len(items)), Roles: map[uint32]string{}}}
	for _, i := range items {
		f.Versions[i.Address] += i.Version
	}
	var role struct {
		oid  uint32
		name string
	}
	rows, _ := conn.Query(ctx, `SELECT oid, rolname FROM pg_roles`) // the rows carry the error
	if _, err := pgx.ForEachRow(rows, []any{&role.oid, &role.name}, func() error { f.Roles[role.oid] = role.name; return nil }); err != nil {
		return nil, err
	}
	if err := f.readTables(ctx, conn, filter, before); err != nil || before == nil {
		return f, err
	}
	return f, f.describe(ctx, conn, items, before)
}

func (f *Findings) describe(ctx context.Context, conn *pgx.Conn, items []item, before *Inventory) error {
	// A role's new name is in the description of all that mentions it.
	renamed := slices.ContainsFunc(slices.Collect(maps.Keys(f.Roles)), func(oid uint32) bool { return before.Roles[oid] != "" && before.Roles[oid] != f.Roles[oid] })
	var (
		classes, objects []uint32
		subs             []int
		gone             []string
	)
	for _, i := range items {
		if was, known := before.Versions[i.Address]; renamed || !known || slices.Contains(f.doubted, i.Object) || was != f.Versions[i.Address] {
			classes, objects, subs = append(classes, i.Class), append(objects, i.Object), append(subs, i.Sub)
		}
	}
	for address := range before.Versions {
		if _, still := f.Versions[address]; !still {
			gone = append(gone, address)
		}
	}
	states, err := server.Column[string](ctx, conn, statesQuery, classes, objects, subs)
	if err != nil || len(states)+len(gone) == 0 {
		return err
	}
	slices.Sort(gone)
	steps, err := server.Column[string](ctx, conn, abandonedQuery, gone)
	f.Command = fmt.Appendf(nil, `{"audit": true, "steps": [%s], "objects": [%s], "gone": [%s]}`,
		strings.Join(steps, ", "), strings.Join(states, ", "), strings.Join(gone, ", "))
	return err
}

func (f *Findings) readTables(ctx context.Context, conn *pgx.Conn, filter schema.Filter, before *Inventory) error {
	all, err := schema.ReadTables(ctx, conn)
	if err != nil {
		return err
	}
	f.Tables = filter.Replicated(all)
	entries, err := schema.Published(ctx, conn, all)
	if err != nil {
		return err
	}
	for i, t := range all {
		chosen := len(f.Published) < len(f.Tables) && f.Tables[len(f.Published)] == t
		if chosen {
			f.Published = append(f.Published, entries[i])
		}
		f.Misfit = f.Misfit || chosen != (entries[i] != 0) || (chosen && !t.Identified)
	}
	var tables []uint32
	if err := conn.QueryRow(ctx, `SELECT ARRAY(SELECT id::text FROM replagent.log),
		ARRAY(SELECT DISTINCT unnest(body::oid[]) FROM replagent.log WHERE kind = 'vouch' ORDER BY 1),
		ARRAY(SELECT DISTINCT unnest(body::oid[]) FROM replagent.log WHERE kind = 'doubt')`).Scan(&f.vouchers, &tables, &f.doubted); err != nil || before == nil {
		return err
	}
	f.Lost = f.lost(all, before, func(table uint32) bool { _, vouched := slices.BinarySearch(tables, table); return vouched })
	return nil
}

// lost looks at the tables that no trigger has vouched for.
func (f *Findings) lost(all []*schema.Table, before *Inventory, vouched func(table uint32) bool) string {
	was := map[uint32]int{}
	for i, t := range before.Tables {
		was[t.OID] = i
	}
	for i, t := range f.Tables {
		j, known := was[t.OID]
		delete(was, t.OID)
		switch {
		case f.Published[i] == 0 && (!known || before.Published[j] != 0):
			return fmt.Sprintf("TABLE %s is not published", t.Name)
		case vouched(t.OID) && (!known || before.Published[j] != 0):
		case !known:
			return fmt.Sprintf("TABLE %s was added with no trigger firing", t.Name)
		default:
			if change := t.HiddenChange(before.Tables[j], f.Published[i] != before.Published[j]); change != "" {
				return change
			}
		}
	}
	for _, t := range all {
		if _, left := was[t.OID]; left && !vouched(t.OID) {
			return fmt.Sprintf("TABLE %s is no longer replicated", t.Name)
		}
	}
	return ""
}

// Forget deletes the triggers' notes that the findings rest on, once their inventory is stored.
func (f *Findings) Forget(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `DELETE FROM replagent.log WHERE id = ANY ($1::text[]::uuid[])`, f.vouchers)
	return err
}
