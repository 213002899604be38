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

// member is the condition that the pg_class row c belongs to an extension.
const member = `EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')`

// UserRelation is the condition that the pg_class row c, in the schema n, holds the user's data. One of an extension's
// does if the extension says so, as it does for pg_dump, or it is a sequence of such a table, and the session's role can act as its owner.
const UserRelation = UserSchema + ` AND (NOT ` + member + ` OR (pg_has_role(c.relowner, 'USAGE') AND EXISTS (
	SELECT FROM pg_extension WHERE c.oid = ANY (extconfig) OR (c.relkind = 'S' AND EXISTS (
	  SELECT FROM pg_depend WHERE (classid, objid, refclassid) = (c.tableoid, c.oid, c.tableoid) AND refobjid = ANY (extconfig))))))`

// OfTheCatalog is the condition that the pg_class row c has a column whose values stand for objects of this server.
// Another may lack them or be unable to read them in, so a materialized view with one keeps its rows to itself.
const OfTheCatalog = `EXISTS (SELECT FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
	WHERE a.attrelid = c.oid AND a.attnum > 0 AND t.oid < 16384 AND t.typname ~ '^_?(reg|aclitem|pg_(?!lsn|snapshot))')`

const tablesQuery = `
	SELECT c.oid, n.nspname, c.relname, c.relowner, c.relpersistence = 'u', c.relfilenode, c.relreplident::text,
	  ARRAY(SELECT ARRAY[pn.nspname::text, p.relname::text] FROM pg_partition_ancestors(c.oid) a
	        JOIN pg_class p ON p.oid = a.relid JOIN pg_namespace pn ON pn.oid = p.relnamespace WHERE p.oid <> c.oid),
	  coalesce((SELECT string_agg(conbin::text, ' ') FROM pg_constraint WHERE conrelid = c.oid), ''), current_setting('is_superuser')::bool,
	  concat_ws(' ',
	    (SELECT string_agg(stxexprs::text, ' ') FROM pg_statistic_ext WHERE stxrelid = c.oid),
	    (SELECT string_agg(partexprs::text, ' ') FROM pg_partition_ancestors(c.oid) a JOIN pg_partitioned_table ON partrelid = a.relid)),
	  c.relrowsecurity AND row_security_active(c.oid), coalesce(m.mute, ''), coalesce(m.unmute, ''),
	  ` + member + `, c.relkind = 'm', NOT c.relispopulated, c.relkind = 'm' AND ` + OfTheCatalog + `
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
	LATERAL (
	  SELECT string_agg(mute, ', ') AS mute, string_agg(unmute, ', ') AS unmute FROM (
	    SELECT format('DISABLE %s %I', kind, name) AS mute,
	           format('ENABLE %s %s %I', CASE mode WHEN 'A' THEN 'ALWAYS' ELSE 'REPLICA' END, kind, name) AS unmute
	    FROM (SELECT 'TRIGGER', tgname, tgenabled FROM pg_trigger WHERE tgrelid = c.oid
	          UNION ALL SELECT 'RULE', rulename, ev_enabled FROM pg_rewrite WHERE ev_class = c.oid) active (kind, name, mode)
	    WHERE mode IN ('A', 'R')) acting) m
	WHERE (c.relkind = 'r' OR (c.relkind = 'm' AND $1)) AND ` + UserRelation + ` ORDER BY n.nspname, c.relname`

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
	Member, View bool
	Unfilled     bool
	Local        bool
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
	return readTables(ctx, conn, false)
}

// ReadTablesAndViews is ReadTables with the materialized views.
func ReadTablesAndViews(ctx context.Context, conn *pgx.Conn) ([]*Table, error) {
	return readTables(ctx, conn, true)
}

func readTables(ctx context.Context, conn *pgx.Conn, views bool) (_ []*Table, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("read the catalog: %w", err)
		}
	}()
	pure, err := readPureFunctions(ctx, conn)
	if err != nil {
		return nil, err
	}
	rows, err := server.Rows[tableRow](ctx, conn, tablesQuery, views)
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
		Member:     row.Member, View: row.View, Unfilled: row.Unfilled, Sealed: row.Local || (row.View && !row.Superuser),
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
	if row.View {
		// No command writes rows into one. It passes for a table, in a state of the catalog that nobody else ever sees.
		const become = "UPDATE pg_class SET relkind = '%c', relhasrules = %t, relispopulated = true WHERE oid = %d"
		t.Uncheck, t.Recheck = fmt.Sprintf(become, 'r', false, t.OID), fmt.Sprintf(become, 'm', true, t.OID)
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
		if all.describe(&c); t.View && c.Type != c.Base {
			c.Null, t.Code = fmt.Sprintf("(NULL::%s).%s", t.SQL(), server.Ident(c.Name)), true
		}
		t.Columns = append(t.Columns, c)
	}
	return nil
}
