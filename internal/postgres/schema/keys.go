package schema

import (
	"context"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/server"
)

// FullIdentity is the replica identity that needs no key.
const (
	FullIdentity    = "FULL"
	defaultIdentity = "DEFAULT"
)

// The indexes of each table come best key first.
const indexesQuery = `
	SELECT i.indrelid, c.relname, i.indisunique OR i.indisexclusion, i.indisprimary, i.indisreplident, NOT i.indimmediate,
	  c.relam = 403 AND i.indisvalid AND i.indexprs IS NULL AND i.indpred IS NULL,
	  i.indisunique AND k.required, k.ordinary, concat_ws(' ', i.indexprs::text, i.indpred::text), k.numbers, k.schemas, k.operators, k.collations
	FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid,
	LATERAL (
	  SELECT array_agg(i.indkey[p] ORDER BY p) AS numbers,
	    bool_and(coalesce(a.attnotnull, false) AND NOT EXISTS (
	      SELECT FROM pg_constraint WHERE conrelid = i.indrelid AND contype = 'n' AND NOT convalidated AND conkey[1] = a.attnum)) AS required,
	    bool_and(coalesce(oc.opcdefault AND i.indcollation[p] = a.attcollation AND i.indoption[p] = 0, false)) AS ordinary,
	    array_agg(coalesce(quote_ident(n.nspname), '') ORDER BY p) AS schemas,
	    array_agg(coalesce(o.oprname::text, '') ORDER BY p) AS operators,
	    array_agg(CASE WHEN i.indcollation[p] <> a.attcollation THEN ' COLLATE ' || i.indcollation[p]::regcollation::text ELSE '' END ORDER BY p) AS collations
	  FROM generate_series(0, i.indnkeyatts - 1) p
	  JOIN pg_opclass oc ON oc.oid = i.indclass[p]
	  LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (i.indrelid, i.indkey[p])
	  LEFT JOIN pg_amop m ON (m.amopfamily, m.amoplefttype, m.amoprighttype, m.amopstrategy) = (oc.opcfamily, oc.opcintype, oc.opcintype, 3)
	  LEFT JOIN pg_operator o ON o.oid = m.amopopr
	  LEFT JOIN pg_namespace n ON n.oid = o.oprnamespace) k
	WHERE i.indrelid = ANY ($1)
	ORDER BY i.indrelid, i.indisreplident DESC, i.indimmediate DESC, i.indisprimary DESC, c.relname`

type indexRow struct {
	Table                                  uint32
	Name                                   string
	Exclusive, Primary, Identity, Deferred bool
	// Plain is a valid B-tree on columns of all rows, and Key one that is unique and never NULL.
	Plain, Key bool
	// Ordinary is set if it sorts as ORDER BY on its columns does.
	Ordinary                       bool
	Trees                          string
	Numbers                        []int16
	Schemas, Operators, Collations []string
}

// The types whose = holds between a value and its own text read back.
var probeType = regexp.MustCompile(`^pg_catalog\."?(int[248]|uuid|text|varchar|date|timestamp|timestamptz|numeric)"?$`)

// Scalar reports whether the column has one of a few built-in types that any value can be looked up by.
func (c Column) Scalar() bool { return probeType.MatchString(c.Base) }

func readIndexes(ctx context.Context, conn *pgx.Conn, tables map[uint32]*Table, oids []uint32, pure pureFunctions) error {
	rows, err := server.Rows[indexRow](ctx, conn, indexesQuery, oids)
	for _, index := range rows {
		t := tables[index.Table]
		t.Code = t.Code || !pure.inert(index.Trees)
		if index.Identity {
			t.Identity = "USING INDEX " + server.Ident(index.Name)
		}
		if first := t.column(index.Numbers[0]); t.Probe < 0 && index.Plain && first >= 0 && t.Columns[first].Scalar() {
			t.Probe = first
		}
		if !t.adoptKey(index) && index.Exclusive {
			t.contend(index)
		}
	}
	for _, t := range tables {
		for i, c := range t.Columns {
			if t.Probe < 0 && c.Scalar() {
				t.Probe = i
			}
			if c.Always {
				t.Contended = append(t.Contended, i)
			}
		}
		slices.Sort(t.Contended)
		t.Contended = slices.DeleteFunc(slices.Compact(t.Contended), t.InKey)
	}
	return err
}

// InKey reports whether one of the Columns is part of the Key.
func (t *Table) InKey(column int) bool {
	return slices.ContainsFunc(t.Key, func(k KeyColumn) bool { return k.Column == column })
}

// column returns the index in Columns of an attribute number, or -1.
func (t *Table) column(number int16) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return c.Number == number })
}

func (t *Table) adoptKey(index indexRow) bool {
	if t.Key != nil || t.View || !index.Plain || !index.Key {
		return false
	}
	var key []KeyColumn
	for i, number := range index.Numbers {
		column := t.column(number)
		if column < 0 {
			return false // generated, so the stream does not carry it
		}
		key = append(key, KeyColumn{column, "OPERATOR(" + index.Schemas[i] + "." + index.Operators[i] + ")", index.Collations[i]})
	}
	t.Key, t.Deferred = key, index.Deferred
	t.Identified = t.Identified || index.Identity || (t.Identity == defaultIdentity && index.Primary && !index.Deferred)
	if index.Ordinary && len(slices.Compact(index.Schemas)) == 1 && !slices.ContainsFunc(index.Operators, func(o string) bool { return o != "=" }) {
		t.Order = index.Schemas[0]
	}
	return true
}

// contend notes the columns on which a unique or exclusion index depends.
func (t *Table) contend(index indexRow) {
	numbers := slices.DeleteFunc(slices.Clone(index.Numbers), func(n int16) bool { return n == 0 }) // an expression
	for _, n := range numbersIn(treeColumn, index.Trees) {
		numbers = append(numbers, int16(n))
	}
	for _, number := range numbers {
		column := t.column(number)
		if column >= 0 {
			t.Contended = append(t.Contended, column)
			continue
		}
		// The whole row, or a generated column, which may depend on any other.
		for i := range t.Columns {
			t.Contended = append(t.Contended, i)
		}
	}
}
