package restore

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/owner"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

const (
	// The clause that asks for the primary's version, if this server has it.
	versionQuery = `
		SELECT EXISTS (SELECT FROM pg_extension WHERE extname = $1),
		  coalesce((SELECT ' VERSION ' || quote_literal(version) FROM pg_available_extension_versions WHERE (name, version) = ($1, $2) LIMIT 1), '')`
	updateQuery = `
		SELECT format('ALTER EXTENSION %I UPDATE TO %L', extname, $2::text) FROM pg_extension
		WHERE extname = $1 AND CASE WHEN extversion <> $2 AND pg_has_role(extowner, 'USAGE') THEN EXISTS (
		  SELECT FROM pg_extension_update_paths(extname) WHERE (source, target) = (extversion, $2) AND path IS NOT NULL) END`
	// What a script has just put in the tables that the primary will send.
	clearQuery = `
		SELECT 'DELETE FROM ONLY ' || c.oid::regclass FROM pg_extension JOIN pg_class c ON c.oid = ANY (extconfig)
		WHERE extname = $1 AND pg_has_role(c.relowner, 'USAGE') AND c.oid IN (SELECT to_regclass(unnest($2::text[])))`
)

func isExtension(o *schema.Object) bool { return o.Kind == "EXTENSION" }

// createExtension installs the primary's version, since its tables and functions may differ in another.
func (r *Restorer) createExtension(ctx context.Context, conn *pgx.Conn, o *schema.Object) error {
	var (
		present bool
		version string
	)
	if err := conn.QueryRow(ctx, versionQuery, o.Name, r.Schema.Version(o.Name)).Scan(&present, &version); err != nil {
		return err
	} else if present {
		return r.updateExtension(ctx, conn, o.Name)
	}
	var sent []string
	for _, t := range r.Schema.Tables {
		if t.Member && !t.View {
			sent = append(sent, t.SQL())
		}
	}
	return r.runScript(ctx, o.Name, func(conn *pgx.Conn) error {
		if err := server.Exec(ctx, conn, strings.TrimSuffix(o.Define, ";\n")+version, "SET search_path = "+owner.CatalogPath); err != nil {
			return err
		}
		return server.ExecEach(ctx, conn, clearQuery, o.Name, sent)
	})
}

// updateExtension brings one that is installed up to the primary's version, where there is a way.
func (r *Restorer) updateExtension(ctx context.Context, conn *pgx.Conn, name string) error {
	update, err := server.Column[string](ctx, conn, updateQuery, name, r.Schema.Version(name))
	if err != nil || len(update) == 0 {
		return err
	}
	return r.runScript(ctx, name, func(conn *pgx.Conn) error { return server.Exec(ctx, conn, update...) })
}

// runScript calls fn in a transaction, in a session that began with the application's search path
// as pg_restore's does. Some scripts, such as that of postgis_topology, go back to it.
func (r *Restorer) runScript(ctx context.Context, extension string, fn func(*pgx.Conn) error) error {
	conn, err := r.DB.Connect(ctx, server.Settings{"search_path": r.Schema.SearchPath})
	if err != nil {
		return err
	}
	defer server.Close(conn)
	defer r.DB.Watch(ctx, conn.PgConn().PID(), "install "+extension, r.Work)()
	if err := server.Exec(ctx, conn, "SET search_path = "+owner.CatalogPath); err != nil {
		return err
	}
	if err := pgx.BeginFunc(ctx, conn, func(pgx.Tx) error { return fn(conn) }); err != nil {
		return fmt.Errorf("EXTENSION %s: %w", extension, err)
	}
	r.Work.Advance(1)
	return nil
}
