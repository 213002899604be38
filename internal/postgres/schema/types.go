package schema

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/server"
)

// A type is portable if its binary form holds no object id and does not depend
// on the version of an extension or on the session's encoding.
const typesQuery = `
	SELECT t.oid, format('%I.%I', n.nspname, t.typname), t.typtype = 'd',
	  CASE WHEN t.typtype = 'd' THEN ARRAY[t.typbasetype]
	       WHEN t.typlen = -1 AND t.typelem <> 0 THEN ARRAY[t.typelem]
	       WHEN t.typtype IN ('r', 'm') THEN ARRAY[r.rngsubtype]
	       WHEN t.typtype = 'c' THEN ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped)
	  END,
	  t.typtype IN ('d', 'e', 'r', 'm', 'c') OR (t.typlen = -1 AND t.typelem <> 0) OR (n.nspname = 'pg_catalog' AND t.typname = ANY (
	    '{bool,bytea,char,name,int2,int4,int8,oid,text,bpchar,varchar,json,jsonb,float4,float8,numeric,money,uuid,date,time,timetz,
	      timestamp,timestamptz,interval,bit,varbit,inet,cidr,macaddr,macaddr8,tsvector,pg_lsn,point,lseg,box,circle}'::name[])),
	  coalesce(r.rngsubdiff::oid >= 16384, false),
	  coalesce((SELECT string_agg(conbin::text, ' ') FROM pg_constraint WHERE contypid = t.oid), ''),
	  coalesce((SELECT format('pg_catalog.%I', s.typname) FROM pg_type s WHERE s.oid IN (25, 1043) AND NOT EXISTS (
	    SELECT FROM pg_cast WHERE castsource = s.oid AND casttarget = t.oid AND oid >= 16384 AND castmethod <> 'i') ORDER BY s.oid LIMIT 1),
	    'pg_catalog.text')
	FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace
	LEFT JOIN (SELECT unnest(ARRAY[rngtypid, rngmultitypid]) AS oid, rngsubtype, rngsubdiff FROM pg_range) r ON r.oid = t.oid
	WHERE t.oid = ANY ($1)`

type typeRow struct {
	OID      uint32
	Name     string
	Domain   bool
	Parts    []uint32
	Portable bool
	Code     bool
	Checks   string
	Carrier  string
}

// types is part of the database's type system.
type types map[uint32]typeRow

// readTypes describes some types, and all that they are built from.
func readTypes(ctx context.Context, conn *pgx.Conn, wanted []uint32, pure pureFunctions) (types, error) {
	all := types{}
	for len(wanted) > 0 {
		slices.Sort(wanted)
		rows, err := server.Rows[typeRow](ctx, conn, typesQuery, slices.Compact(wanted))
		if err != nil {
			return nil, err
		}
		wanted = nil
		for _, row := range rows {
			row.Code = row.Code || !pure.inert(row.Checks)
			all[row.OID], wanted = row, append(wanted, row.Parts...)
		}
		wanted = slices.DeleteFunc(wanted, func(oid uint32) bool { return all[oid].OID != 0 })
	}
	return all, nil
}

// contains reports whether a type, or any that it is built from, passes a test.
func (all types) contains(oid uint32, test func(typeRow) bool) bool {
	return test(all[oid]) || slices.ContainsFunc(all[oid].Parts, func(part uint32) bool { return all.contains(part, test) })
}

func (all types) runsCode(oid uint32) bool {
	return all.contains(oid, func(t typeRow) bool { return t.Code })
}

// describe fills in what a column's type decides.
func (all types) describe(c *Column) {
	base := all[c.TypeOID]
	for base.Domain {
		base = all[base.Parts[0]]
	}
	c.Type, c.Base, c.Carrier = all[c.TypeOID].Name, base.Name, base.Carrier
	c.Inert = !all.runsCode(base.OID)
	c.Binary = c.Inert && !all.contains(base.OID, func(t typeRow) bool { return !t.Portable })
}
