package schema

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/server"
)

// GuardTrigger is the agent's trigger that refuses writes. It is no part of the schema.
const GuardTrigger = server.Name + "_read_only"

// UserSchema is the condition that the pg_namespace row n is the user's.
const UserSchema = `n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', '` + server.Name + `')`

// UserRelation is the condition that the pg_class row c, in the schema n, is
// the user's and not an extension's.
const UserRelation = UserSchema + ` AND NOT EXISTS (
	SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')`

const tablesQuery = `
	SELECT c.oid, n.nspname, c.relname, c.relowner, c.relpersistence = 'u', c.relfilenode, c.relreplident::text,
	  ARRAY(SELECT ARRAY[pn.nspname::text, p.relname::text] FROM pg_partition_ancestors(c.oid) a
	        JOIN pg_class p ON p.oid = a.relid JOIN pg_namespace pn ON pn.oid = p.relnamespace WHERE p.oid <> c.oid),
	  coalesce((SELECT string_agg(conbin::text, ' ') FROM pg_constraint WHERE conrelid = c.oid), ''), current_setting('is_superuser')::bool,
	  concat_ws(' ',
	    (SELECT string_agg(stxexprs::text, ' ') FROM pg_statistic_ext WHERE stxrelid = c.oid),
	    (SELECT string_agg(partexprs::text, ' ') FROM pg_partition_ancestors(c.oid) a JOIN pg_partitioned_table ON partrelid = a.relid)),
	  c.relrowsecurity AND row_security_active(c.oid), coalesce(m.mute, ''), coalesce(m.unmute, '')
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
	LATERAL (
	  SELECT string_agg(mute, ', ') AS mute, string_agg(unmute, ', ') AS unmute FROM (
	    SELECT format('DISABLE %s %I', kind, name) AS mute,
	           format('ENABLE %s %s %I', CASE mode WHEN 'A' THEN 'ALWAYS' ELSE 'REPLICA' END, kind, name) AS unmute
	    FROM (SELECT 'TRIGGER', tgname, tgenabled FROM pg_trigger WHERE tgrelid = c.oid
	          UNION ALL SELECT 'RULE', rulename, ev_enabled FROM pg_rewrite WHERE ev_class = c.oid) active (kind, name, mode)
	    WHERE mode IN ('A', 'R')) acting) m
	WHERE c.relkind = 'r' AND ` + UserRelation + ` ORDER BY n.nspname, c.relname`

type tableRow struct {
	OID          uint32
	Schema, Name string
	Owner        uint32
	Unlogged     bool
	File         uint32
	Identity     string
	Ancestors    [][]string
	Checks       string
	Superuser    bool
	Trees        string
	Policed      bool
	Mute, Unmute string
}

const columnsQuery = `
	SELECT a.attrelid, a.attname, a.attnum, a.atttypid, a.atttypmod, a.attidentity = 'a', a.attgenerated::text,
	  CASE WHEN a.attgenerated <> '' THEN d.adbin::text ELSE '' END, a.xmin::text::oid, coalesce(d.oid, 0), a.atthasmissing
	FROM pg_attribute a LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
	WHERE a.attrelid = ANY ($1) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attrelid, a.attnum`

type columnRow struct {
	Table        uint32
	Name         string
	Number       int16
	Type         uint32
	Modifier     int32
	Always       bool
	Generated    string
	Tree         string
	XID, Default uint32
	Missing      bool
}

// The tables whose policies bind even their owner.
const forcedQuery = `
	SELECT c.oid FROM pg_class c JOIN pg_roles r ON r.oid = c.relowner
	WHERE c.relrowsecurity AND c.relforcerowsecurity AND NOT (r.rolsuper OR r.rolbypassrls)`

// ReadTables describes every table of the user's, in order of name. It takes
// no lock on them. The session must be in a repeatable-read transaction, or be
// the only one that changes the schema.
func ReadTables(ctx context.Context, conn *pgx.Conn) ([]*Table, error) {
	tables, err := readTables(ctx, conn)
	if err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	return tables, nil
}

func readTables(ctx context.Context, conn *pgx.Conn) ([]*Table, error) {
	pure, err := readPureFunctions(ctx, conn)
	if err != nil {
		return nil, err
	}
	rows, err := server.Rows[tableRow](ctx, conn, tablesQuery)
	if err != nil {
		return nil, err
	}
	tables, byOID, oids := make([]*Table, len(rows)), map[uint32]*Table{}, make([]uint32, len(rows))
	for i, row := range rows {
		tables[i], oids[i] = row.table(pure), row.OID
		byOID[row.OID] = tables[i]
	}
	if err := readColumns(ctx, conn, byOID, oids, pure); err != nil {
		return nil, err
	}
	if err := readIndexes(ctx, conn, byOID, oids, pure); err != nil {
		return nil, err
	}
	forced, err := server.Column[uint32](ctx, conn, forcedQuery)
	for _, oid := range forced {
		if t := byOID[oid]; t != nil {
			t.Mute, t.Unmute = t.Mute+t.alter("NO FORCE ROW LEVEL SECURITY"), t.Unmute+t.alter("FORCE ROW LEVEL SECURITY")
		}
	}
	return tables, err
}

func (row tableRow) table(pure pureFunctions) *Table {
	t := &Table{
		Name: Name{row.Schema, row.Name}, OID: row.OID, Owner: row.Owner, Unlogged: row.Unlogged, File: row.File, Probe: -1,
		Identity:   map[string]string{"d": defaultIdentity, "f": FullIdentity, "n": "NOTHING", "i": "NOTHING"}[row.Identity],
		Identified: row.Identity == "f",
		Code:       row.Policed || row.Mute != "" || !pure.inert(row.Checks+row.Trees),
	}
	for _, name := range row.Ancestors {
		t.Ancestors = append(t.Ancestors, Name{name[0], name[1]})
	}
	if row.Superuser && !pure.inert(row.Checks) {
		// No command does this. The server loads a table's checks only if it counts any.
		const count = "UPDATE pg_class SET relchecks = %s WHERE oid = %d"
		t.Uncheck = fmt.Sprintf(count, "0", t.OID)
		t.Recheck = fmt.Sprintf(count, "(SELECT count(*) FROM pg_constraint WHERE conrelid = pg_class.oid AND contype = 'c')", t.OID)
	}
	if row.Mute != "" {
		t.Mute, t.Unmute = t.alter(row.Mute), t.alter(row.Unmute)
	}
	return t
}

func (t *Table) alter(actions string) string {
	return "ALTER TABLE ONLY " + t.SQL() + " " + actions + ";"
}

// SetIdentity returns the statement that gives the table a replica identity.
func (t *Table) SetIdentity(identity string) string { return t.alter("REPLICA IDENTITY " + identity) }

// RestoreIdentity returns the statement, if any, that undoes the agent's full
// identity. One that the user has chosen since is left alone.
func (t *Table) RestoreIdentity(before string) string {
	if t.Identity != FullIdentity {
		return ""
	}
	// The index that it used may be gone by now.
	return "DO " + server.Literal("BEGIN "+t.SetIdentity(before)+
		" EXCEPTION WHEN undefined_object THEN "+t.SetIdentity(defaultIdentity)+" END")
}

func readColumns(ctx context.Context, conn *pgx.Conn, tables map[uint32]*Table, oids []uint32, pure pureFunctions) error {
	rows, err := server.Rows[columnRow](ctx, conn, columnsQuery, oids)
	if err != nil {
		return err
	}
	used := make([]uint32, len(rows))
	for i, row := range rows {
		used[i] = row.Type
	}
	all, err := readTypes(ctx, conn, used, pure)
	if err != nil {
		return err
	}
	for _, row := range rows {
		t := tables[row.Table]
		t.Code = t.Code || all.runsCode(row.Type) || !pure.inert(row.Tree)
		if row.Generated != "" {
			t.Generated, t.Virtual = append(t.Generated, row.Name), t.Virtual || row.Generated == "v"
			continue
		}
		c := Column{
			Name: row.Name, Number: row.Number, TypeOID: row.Type, Modifier: row.Modifier, Always: row.Always,
			Version: Version{row.XID, row.Default, row.Missing},
		}
		all.describe(&c)
		t.Columns = append(t.Columns, c)
	}
	return nil
}
