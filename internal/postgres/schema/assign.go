package schema

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/server"
)

// The routines whose definition holds expressions, and that a role with no
// special rights could have written.
const routinesQuery = `
	SELECT p.oid FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang LEFT JOIN pg_aggregate a ON a.aggfnoid = p.oid
	WHERE p.oid >= 16384 AND NOT p.proleakproof AND p.prosupport = 0
	  AND ((l.lanpltrusted AND (p.pronargdefaults > 0 OR p.prosqlbody IS NOT NULL))
	    OR (coalesce(a.agginitval, a.aggminitval) IS NOT NULL AND 'internal'::regtype NOT IN (a.aggtranstype, a.aggmtranstype)))`

// The tables in a family with more than one owner, none of whom can join them up alone.
const mixedQuery = `
	WITH RECURSIVE mixed (oid) AS (
	  SELECT unnest(ARRAY[inhrelid, inhparent]) FROM pg_inherits
	  JOIN pg_class child ON child.oid = inhrelid JOIN pg_class parent ON parent.oid = inhparent
	  WHERE child.relowner <> parent.relowner
	  UNION SELECT inhparent FROM pg_inherits JOIN mixed ON mixed.oid = inhrelid)
	SELECT oid FROM mixed`

const rightsQuery = `
	SELECT k.tableoid, k.oid, p, 'table', r::regclass::text FROM pg_constraint k, unnest(ARRAY['REFERENCES', 'SELECT']) p,
	  LATERAL (SELECT k.confrelid UNION SELECT relid FROM pg_partition_tree(k.confrelid)) referenced (r) WHERE k.contype = 'f'
	UNION ALL SELECT tableoid, oid, 'EXECUTE', 'function', tgfoid::regprocedure::text FROM pg_trigger WHERE NOT tgisinternal
	UNION ALL SELECT 'pg_class'::regclass, ftrelid, 'USAGE', 'server', srvname::text FROM pg_foreign_table JOIN pg_foreign_server s ON s.oid = ftserver`

const halvesQuery = `
	SELECT k.oid, k.conrelid::regclass::text, pg_get_indexdef(k.conindid), format('ALTER TABLE ONLY %s ADD CONSTRAINT %I %s USING INDEX %2$I',
	  k.conrelid::regclass, k.conname, CASE k.contype WHEN 'p' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END)
	FROM pg_constraint k JOIN pg_class i ON i.oid = k.conindid
	WHERE k.oid = ANY ($1) AND k.contype IN ('p', 'u') AND NOT k.condeferrable AND k.conparentid = 0 AND i.relkind = 'i' AND i.relam = 403`

// halve finds the keys that pg_dump makes by one statement and nothing more.
func (s *Schema) halve(ctx context.Context, conn *pgx.Conn) error {
	plain := map[uint32]*Object{}
	for _, o := range s.Objects {
		if o.Kind == "CONSTRAINT" && strings.Count(o.Define, ";") == 1 {
			plain[o.OID] = o
		}
	}
	all, err := server.Rows[Halves](ctx, conn, halvesQuery, slices.Collect(maps.Keys(plain)))
	for _, halves := range all {
		plain[halves.OID].Halves = &halves
	}
	return err
}

type rightRow struct {
	Catalog, OID            uint32
	Privilege, Kind, Object string
}

// assign decides who makes each object on a standby, and when.
func (s *Schema) assign(ctx context.Context, conn *pgx.Conn) error {
	routines, err := server.Column[uint32](ctx, conn, routinesQuery)
	if err != nil {
		return err
	}
	mixed, err := server.Column[uint32](ctx, conn, mixedQuery)
	if err != nil {
		return err
	}
	rows, err := server.Rows[rightRow](ctx, conn, rightsQuery)
	if err != nil {
		return err
	}
	rights := map[[2]uint32][]Right{}
	for _, row := range rows {
		id := [2]uint32{row.Catalog, row.OID}
		rights[id] = append(rights[id], Right{row.Privilege, row.Kind, row.Object})
	}
	late, shared := map[int]bool{}, map[int]bool{}
	for _, o := range s.Objects {
		o.Late = o.Late || slices.ContainsFunc(o.Needs, func(id int) bool { return late[id] })
		late[o.ID], shared[o.ID] = o.Late, o.Kind == "TABLE" && slices.Contains(mixed, o.OID)
		o.Rights = rights[[2]uint32{o.Catalog, o.OID}]
		switch o.Kind {
		case "TABLE", "TABLE ATTACH", "FK CONSTRAINT", "TRIGGER":
			o.AsOwner = !slices.ContainsFunc(o.Needs, func(id int) bool { return shared[id] })
		case "FOREIGN TABLE", "VIEW", "MATERIALIZED VIEW", "DOMAIN", "DEFAULT", "CHECK CONSTRAINT", "CONSTRAINT",
			"INDEX", "RULE", "POLICY", "STATISTICS":
			o.AsOwner = true
		case "FUNCTION", "PROCEDURE", "AGGREGATE":
			o.AsOwner = slices.Contains(routines, o.OID)
		}
	}
	return s.halve(ctx, conn)
}
