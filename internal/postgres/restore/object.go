package restore

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/owner"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

// What a role lacks to make an object that it was only given later, or that
// relies on a right since revoked. A table's right is lent only if no column has
// it, since taking it back would take the column's too.
const loansQuery = `
	SELECT format('%s ON SCHEMA %I', p, n.nspname) FROM pg_namespace n, unnest(ARRAY['USAGE', 'CREATE']) p
	WHERE ` + schema.UserSchema + ` AND (n.nspname = $2 OR (p = 'USAGE' AND strpos($3, quote_ident(n.nspname) || '.') > 0))
	  AND NOT has_schema_privilege($1::oid, n.oid, p)
	UNION ALL
	SELECT p || CASE kind WHEN 'server' THEN ' ON FOREIGN SERVER ' || quote_ident(name) ELSE ' ON ' || kind || ' ' || name END
	FROM unnest($4::text[], $5::text[], $6::text[]) r (p, kind, name)
	WHERE NOT CASE kind WHEN 'table' THEN has_any_column_privilege($1::oid, name, p)
	  WHEN 'function' THEN has_function_privilege($1::oid, name, p) ELSE has_server_privilege($1::oid, name, p) END`

// create makes one object, within the session's transaction.
func (r *Restorer) create(ctx context.Context, conn *pgx.Conn, o *schema.Object) error {
	r.Work.Advance(1)
	if o.Kind == "SCHEMA" {
		return createSchema(ctx, conn, o)
	}
	if extension, ok := strings.CutPrefix(o.Name, "EXTENSION "); ok && o.Kind == "COMMENT" {
		// One that an administrator installed for the agent has its comment already.
		var ours bool
		err := conn.QueryRow(ctx, `SELECT pg_has_role(extowner, 'USAGE') FROM pg_extension WHERE quote_ident(extname) = $1`, extension).Scan(&ours)
		if err != nil || !ours {
			return err
		}
	}
	define := o.Define
	if o.AccessMethod != "" {
		define = "SET LOCAL default_table_access_method = " + server.Ident(o.AccessMethod) + ";\n" + define
	}
	if o.Kind == "ACL" {
		return r.grant(ctx, conn, o)
	}
	handOver := handOver(o)
	if !o.AsOwner && handOver == "" {
		return server.Exec(ctx, conn, define)
	}
	return r.lending(ctx, conn, o, o.Owner, func() error {
		switch {
		case !o.AsOwner:
			return server.Exec(ctx, conn, define, handOver)
		case o.Late && (strings.HasSuffix(o.Kind, "CONSTRAINT") || o.Kind == "INDEX"):
			// It goes over the rows, and so runs the application's functions.
			return owner.Run(ctx, conn, r.roles[o.Owner].OID, define, owner.Path(r.Schema.SearchPath))
		}
		return owner.Run(ctx, conn, r.roles[o.Owner].OID, define, owner.CatalogPath)
	})
}

// grant sets an object's privileges. For one that someone other than the owner
// passed on, pg_dump changes the session's user, which only a superuser may do.
// Changing the role is enough, since granting runs no code.
func (r *Restorer) grant(ctx context.Context, conn *pgx.Conn, o *schema.Object) error {
	define := strings.ReplaceAll("\n"+o.Define, "\nRESET SESSION AUTHORIZATION;", "\nRESET ROLE;")
	run := func() error { return server.Exec(ctx, conn, define) }
	for _, role := range r.Schema.Roles {
		for _, spelling := range []string{role, server.Ident(role)} {
			if become := "\nSET SESSION AUTHORIZATION " + spelling + ";"; strings.Contains(define, become) {
				define = strings.ReplaceAll(define, become, "\nSET ROLE "+server.Ident(role)+";")
				inner := run
				run = func() error { return r.lending(ctx, conn, o, role, inner) }
			}
		}
	}
	return run()
}

// createSchema accepts one that is there already, as public is.
func createSchema(ctx context.Context, conn *pgx.Conn, o *schema.Object) error {
	name := server.Ident(o.Name)
	return server.Exec(ctx, conn, "CREATE SCHEMA IF NOT EXISTS "+name, "ALTER SCHEMA "+name+" OWNER TO "+server.Ident(o.Owner))
}

// handOver returns the statement that gives an object to its owner, if it has one of its own.
func handOver(o *schema.Object) string {
	kinds := []string{
		"AGGREGATE", "COLLATION", "CONVERSION", "EVENT TRIGGER", "FOREIGN DATA WRAPPER", "FUNCTION", "OPERATOR", "OPERATOR CLASS",
		"OPERATOR FAMILY", "PROCEDURAL LANGUAGE", "PROCEDURE", "SEQUENCE", "SERVER", "TABLE", "TEXT SEARCH CONFIGURATION",
		"TEXT SEARCH DICTIONARY", "TYPE",
	}
	// The statement that drops it is the only place where its full name is spelled out.
	name, ok := strings.CutPrefix(o.Drop, "DROP ")
	if !ok || o.Owner == "" || !slices.Contains(kinds, o.Kind) {
		return ""
	}
	return "ALTER " + strings.TrimSuffix(strings.TrimSuffix(name, ";\n"), " CASCADE") + " OWNER TO " + server.Ident(o.Owner)
}

// lending calls fn while a role has the rights to make an object. They are
// granted and revoked in one transaction, so no other session ever has them.
func (r *Restorer) lending(ctx context.Context, conn *pgx.Conn, o *schema.Object, to string, fn func() error) error {
	role := r.roles[to]
	if role.Super {
		return fn()
	}
	var privileges, kinds, names []string
	for _, right := range o.Rights {
		privileges, kinds, names = append(privileges, right.Privilege), append(kinds, right.Kind), append(names, right.Object)
	}
	loans, err := server.Column[string](ctx, conn, loansQuery, role.OID, o.Namespace, o.Define, privileges, kinds, names)
	if err != nil {
		return err
	}
	if len(loans) == 0 {
		return fn()
	}
	// Two transactions that change one privilege would fail, so they take turns.
	grants, revokes := []string{"LOCK TABLE " + StepTable + " IN SHARE UPDATE EXCLUSIVE MODE"}, []string{}
	for _, loan := range loans {
		grants = append(grants, "GRANT "+loan+" TO "+server.Ident(role.Name))
		revokes = append(revokes, "REVOKE "+loan+" FROM "+server.Ident(role.Name))
	}
	if err := server.Exec(ctx, conn, grants...); err != nil {
		return err
	}
	if err := fn(); err != nil {
		return err
	}
	return server.Exec(ctx, conn, revokes...)
}
