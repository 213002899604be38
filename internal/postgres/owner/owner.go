package owner

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/server"
)

// DeferredTriggers selects the triggers that would fire when the agent commits,
// and that someone other than a superuser controls.
const DeferredTriggers = `
	SELECT format('%I on %s', tgname, tgrelid::regclass) FROM pg_trigger WHERE tgdeferrable AND tgenabled IN ('A', 'R') AND EXISTS (
	  SELECT FROM pg_class c, pg_proc p, pg_roles r WHERE c.oid = tgrelid AND p.oid = tgfoid AND r.oid IN (c.relowner, p.proowner) AND NOT r.rolsuper)`

// Install creates the function that looks over the session after an owner's code.
const Install = `
	CREATE OR REPLACE FUNCTION ` + server.Name + `.checked(result int8) RETURNS int8 LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
	DECLARE
	  left_behind text;
	BEGIN
	  RESET ALL;
	  SELECT what INTO left_behind FROM (
	    SELECT 'a prepared statement' FROM pg_prepared_statement() WHERE from_sql
	    UNION ALL SELECT 'a held cursor' FROM pg_cursor() WHERE is_holdable
	    UNION ALL SELECT 'the deferrable trigger ' || name FROM (` + DeferredTriggers + `) t (name)) found (what) LIMIT 1;
	  IF left_behind IS NOT NULL THEN
	    RAISE insufficient_privilege USING MESSAGE = left_behind || ' would run an owner''s code with the rights of the agent';
	  END IF;
	  RETURN result;
	END $$`

// The planner is set free, whatever the calling session has switched off.
//
// An owner that can see the schema can alter its function, though not the body.
// So the body trusts no search path, and first proves that it is confined to that
// role: only inside a SECURITY DEFINER function is RESET ROLE refused.
const define = `
	DROP FUNCTION IF EXISTS %[1]s;
	CREATE FUNCTION %[1]s(statement text, path text, arrays text[]) RETURNS int8 LANGUAGE plpgsql SECURITY DEFINER
	SET search_path = pg_catalog, pg_temp SET enable_seqscan = on SET enable_hashjoin = on SET enable_mergejoin = on
	SET plan_cache_mode = auto AS $$
	DECLARE
	  result pg_catalog.int8;
	  confined pg_catalog.bool := false;
	BEGIN
	  BEGIN
	    RESET ROLE;
	  EXCEPTION WHEN insufficient_privilege THEN
	    confined := pg_catalog.pg_get_userbyid(%[3]d::pg_catalog.int8::pg_catalog.oid) OPERATOR(pg_catalog.=) CURRENT_USER;
	  END;
	  IF NOT confined THEN
	    RAISE insufficient_privilege USING MESSAGE = '%[1]s was altered, and would run an owner''s code with other rights';
	  END IF;
	  PERFORM pg_catalog.set_config('search_path', path, true);
	  EXECUTE statement USING arrays;
	  GET DIAGNOSTICS result = ROW_COUNT;
	  RETURN result;
	END $$;
	REVOKE ALL ON FUNCTION %[1]s FROM PUBLIC;
	GRANT CREATE ON SCHEMA ` + server.Name + ` TO %[2]s;
	ALTER FUNCTION %[1]s OWNER TO %[2]s`

// CatalogPath is the search path for a statement that runs none of the application's functions.
const CatalogPath = "pg_catalog, pg_temp"

// Path returns the search path under which the application's functions run.
func Path(application string) string {
	if application == "" {
		return CatalogPath
	}
	return application + ", pg_temp"
}

func function(role uint32) string { return fmt.Sprintf("%s.as_%d", server.Name, role) }

// Admit makes sure that statements can be run as each of the roles.
func Admit(ctx context.Context, conn *pgx.Conn, roles []uint32) error {
	type role struct {
		OID    uint32
		Name   string
		Schema bool // it owns the agent's schema
	}
	missing, err := server.Rows[role](ctx, conn, `
		SELECT r.oid, r.rolname, r.oid = n.nspowner FROM pg_roles r, pg_namespace n WHERE r.oid = ANY ($1) AND n.nspname = $2
		  AND NOT EXISTS (SELECT FROM pg_proc WHERE pronamespace = n.oid AND proname = 'as_' || r.oid
		    AND prosecdef AND proowner = r.oid)`, roles, server.Name)
	if err != nil {
		return err
	}
	for _, r := range missing {
		name := server.Ident(r.Name)
		statements := []string{fmt.Sprintf(define, function(r.OID), name, r.OID)}
		if !r.Schema {
			statements = append(statements, "REVOKE CREATE ON SCHEMA "+server.Name+" FROM "+name)
		}
		if err := server.Exec(ctx, conn, statements...); err != nil {
			return fmt.Errorf("act for the role %s, of which the agent's role must be a member: %w", name, err)
		}
	}
	return nil
}

// Dismiss undoes every Admit, whose functions would keep their roles from being dropped.
func Dismiss(ctx context.Context, conn *pgx.Conn) error {
	return server.ExecEach(ctx, conn, `SELECT 'DROP FUNCTION ' || p.oid::regprocedure FROM pg_proc p
		JOIN pg_namespace n ON n.oid = p.pronamespace WHERE n.nspname = $1 AND p.proname ~ '^as_\d+$'`, server.Name)
}

// Call returns the query that runs a statement as a role, and selects how many
// rows it touched. Its parameters are the statement, its search path, and a text
// array that the statement knows as $1.
func Call(role uint32) string {
	return fmt.Sprintf("SELECT %s.checked(%s($1::text, $2::text, $3::text[]))", server.Name, function(role))
}

// Run runs statements as a role. Afterwards, what SET LOCAL had set is reset.
func Run(ctx context.Context, conn *pgx.Conn, role uint32, statements, path string) error {
	_, err := conn.PgConn().ExecParams(ctx, Call(role), [][]byte{[]byte(statements), []byte(path), nil}, nil, nil, nil).Close()
	return err
}
