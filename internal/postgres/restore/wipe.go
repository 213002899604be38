package restore

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

// The objects that a user made, other than schemas, extensions and what belongs to an extension.
const objectsQuery = `
	SELECT o.classid, o.objid, i.type, i.identity FROM (
	  SELECT d.classid, d.objid FROM pg_depend d JOIN pg_namespace n ON n.oid = d.refobjid
	  WHERE d.refclassid = 'pg_namespace'::regclass AND d.deptype = 'n' AND d.objid >= 16384 AND d.objsubid = 0 AND ` + schema.UserSchema + `
	    AND d.classid <> ALL ('{pg_extension,pg_rewrite,pg_attrdef,pg_constraint,pg_policy,pg_trigger}'::regclass[])
	  UNION SELECT tableoid, oid FROM pg_event_trigger WHERE evtname NOT LIKE '` + server.Name + `\_%' UNION SELECT tableoid, oid FROM pg_cast
	  UNION SELECT tableoid, oid FROM pg_foreign_server UNION SELECT tableoid, oid FROM pg_foreign_data_wrapper
	  UNION SELECT tableoid, oid FROM pg_language UNION SELECT tableoid, oid FROM pg_am) o,
	  pg_identify_object(o.classid, o.objid, 0) i
	WHERE o.objid >= 16384 AND NOT EXISTS (
	  SELECT FROM pg_depend WHERE (classid, objid, objsubid) = (o.classid, o.objid, 0) AND deptype IN ('e', 'i'))
	ORDER BY i.type <> 'event trigger', i.type <> 'table', o.objid DESC`

type object struct {
	Catalog, OID   uint32
	Type, Identity string
}

// Contents describes what a database would lose to a copy, or returns "".
func Contents(ctx context.Context, conn *pgx.Conn) (string, error) {
	objects, err := server.Rows[object](ctx, conn, objectsQuery)
	switch {
	case err != nil:
		return "", err
	case len(objects) == 1:
		return fmt.Sprintf("it has the %s %s", objects[0].Type, objects[0].Identity), nil
	case len(objects) > 1:
		return fmt.Sprintf("it has the %s %s and %d more objects", objects[0].Type, objects[0].Identity, len(objects)-1), nil
	}
	large, err := server.Column[string](ctx, conn, `SELECT 'it has large objects' FROM pg_largeobject_metadata LIMIT 1`)
	return strings.Join(large, ""), err
}

// Default privileges go back to the built-in ones, or they would shape the new objects.
const defaultsQuery = `
	SELECT format('ALTER DEFAULT PRIVILEGES FOR ROLE %s %s %s %s ON %s %s %s', d.defaclrole::regrole,
	    CASE WHEN d.defaclnamespace <> 0 THEN 'IN SCHEMA ' || d.defaclnamespace::regnamespace END, a.verb, a.privilege_type,
	    CASE d.defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' WHEN 'f' THEN 'FUNCTIONS' WHEN 'T' THEN 'TYPES'
	      WHEN 'n' THEN 'SCHEMAS' ELSE 'LARGE OBJECTS' END,
	    CASE a.verb WHEN 'GRANT' THEN 'TO' ELSE 'FROM' END, CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
	FROM pg_default_acl d, LATERAL (
	  SELECT 'REVOKE' AS verb, * FROM aclexplode(d.defaclacl)
	  UNION ALL SELECT 'GRANT', * FROM aclexplode(acldefault(translate(d.defaclobjtype::text, 'S', 's')::"char", d.defaclrole))
	  WHERE d.defaclnamespace = 0) a
	ORDER BY a.verb DESC`

const extensionsQuery = `
	SELECT format('DROP EXTENSION IF EXISTS %I CASCADE', extname) FROM pg_extension
	WHERE oid >= 16384 AND extname <> ALL (coalesce($1::name[], '{}')) AND pg_has_role(extowner, 'USAGE')`

const schemasQuery = `
	SELECT format('DROP SCHEMA %I', n.nspname) FROM pg_namespace n
	WHERE ` + schema.UserSchema + ` AND n.nspname <> 'public' AND ($2 OR n.nspname = ANY ($1::name[])) AND pg_has_role(n.nspowner, 'USAGE')
	  AND NOT EXISTS (SELECT FROM pg_depend WHERE (refclassid, refobjid) = (n.tableoid, n.oid) OR ((classid, objid) = (n.tableoid, n.oid) AND deptype = 'e'))`

// wipe drops one object at a time, since a transaction can hold only so many locks.
func (r *Restorer) wipe(ctx context.Context, conn *pgx.Conn, thorough bool) error {
	objects, err := server.Rows[object](ctx, conn, objectsQuery)
	if err != nil {
		return err
	}
	words := strings.NewReplacer("composite type", "type", "statistics object", "statistics", "foreign-data", "foreign data")
	for _, o := range objects {
		// It has no identity if it went with an earlier one.
		err := server.ExecEach(ctx, conn, `SELECT 'DROP ' || $3 || ' ' || identity || ' CASCADE'
			FROM pg_identify_object($1, $2, 0) WHERE identity IS NOT NULL`, o.Catalog, o.OID, words.Replace(o.Type))
		if err != nil {
			return fmt.Errorf("drop the %s %s: %w", o.Type, o.Identity, err)
		}
		r.Work.Advance(1)
	}
	if err := server.ExecEach(ctx, conn, defaultsQuery); err != nil {
		return err
	}
	if thorough {
		if err := server.ExecEach(ctx, conn, `SELECT format('SELECT lo_unlink(%s)', oid) FROM pg_largeobject_metadata`); err != nil {
			return err
		}
		if err := server.ExecEach(ctx, conn, extensionsQuery, r.Schema.Extensions()); err != nil {
			return err
		}
	}
	var schemas []string
	for _, o := range r.Schema.Objects {
		if o.Kind == "SCHEMA" {
			schemas = append(schemas, o.Name)
		}
	}
	return server.ExecEach(ctx, conn, schemasQuery, schemas, thorough)
}
