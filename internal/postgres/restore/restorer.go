package restore

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/owner"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/watchdog"
)

// objectsAtOnce bounds the locks that one transaction takes.
const objectsAtOnce = 50

// Restorer makes one schema in one database.
type Restorer struct {
	DB     *server.DB
	Schema *schema.Schema
	Work   *watchdog.Work
	Logger *slog.Logger

	roles map[string]role
}

type role struct {
	Name  string
	OID   uint32
	Super bool
}

// Tables replaces what the database holds with empty tables and all that they
// need. If thorough is set, it also drops schemas and extensions that the primary lacks.
func (r *Restorer) Tables(ctx context.Context, thorough bool) error {
	return r.DB.Do(ctx, "create the schema", r.Work, func(conn *pgx.Conn) error {
		if err := r.wipe(ctx, conn, thorough); err != nil {
			return fmt.Errorf("remove what was there: %w", err)
		}
		return r.build(ctx, conn, r.Schema.Objects)
	})
}

// build makes those of some objects that come before the rows.
func (r *Restorer) build(ctx context.Context, conn *pgx.Conn, wanted []*schema.Object) error {
	var early, grants []*schema.Object
	for _, o := range wanted {
		switch {
		case o.Late:
		case o.Kind == "ACL":
			grants = append(grants, o)
		default:
			early = append(early, o)
		}
	}
	if err := r.createRoles(ctx, conn); err != nil {
		return err
	}
	for left := slices.Concat(early, grants); len(left) > 0; {
		objects := left[:min(len(left), objectsAtOnce)]
		if i := slices.IndexFunc(objects, isExtension); i >= 0 {
			objects = objects[:max(i, 1)]
		}
		if err := r.createAll(ctx, conn, objects); err != nil {
			return err
		}
		left = left[len(objects):]
	}
	return r.nameNotNulls(ctx, conn)
}

// createAll makes some objects in one transaction, or one extension.
func (r *Restorer) createAll(ctx context.Context, conn *pgx.Conn, objects []*schema.Object) error {
	if isExtension(objects[0]) {
		return r.createExtension(ctx, conn, objects[0])
	}
	return pgx.BeginFunc(ctx, conn, func(pgx.Tx) error {
		for _, o := range objects {
			if err := r.create(ctx, conn, o); err != nil {
				return fmt.Errorf("%s: %w", o, err)
			}
		}
		return nil
	})
}

func (r *Restorer) nameNotNulls(ctx context.Context, conn *pgx.Conn) error {
	for _, k := range r.Schema.NotNulls {
		if err := server.ExecEach(ctx, conn, `
			SELECT format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', conrelid::regclass, conname, $3::text)
			FROM pg_constraint JOIN pg_attribute ON (attrelid, attnum) = (conrelid, conkey[1])
			WHERE contype = 'n' AND conrelid = to_regclass($1) AND attname = $2 AND conname <> $3`, k.Table, k.Column, k.Name); err != nil {
			return err
		}
	}
	return nil
}

// createRoles makes the missing roles, with no way to log in, and prepares to act for the owners.
func (r *Restorer) createRoles(ctx context.Context, conn *pgx.Conn) error {
	if err := r.readRoles(ctx, conn); err != nil {
		return err
	}
	for _, name := range r.Schema.Roles {
		if _, ok := r.roles[name]; ok {
			continue
		}
		create := "CREATE ROLE " + server.Ident(name) + " NOLOGIN"
		if !server.Superuser(conn) {
			create += "; GRANT " + server.Ident(name) + " TO CURRENT_USER"
		}
		if err := server.Exec(ctx, conn, create); err != nil {
			return fmt.Errorf("create the role %s (or do it yourself: %s): %w", name, strings.ReplaceAll(create, "CURRENT_USER", server.Ident(conn.Config().User)), err)
		}
		r.Logger.Info("created a role that cannot log in", "role", name)
	}
	if err := r.readRoles(ctx, conn); err != nil {
		return err
	}
	var owners []uint32
	for _, o := range r.Schema.Objects {
		if o.AsOwner || o.Kind == "TABLE" {
			owners = append(owners, r.roles[o.Owner].OID)
		}
	}
	return owner.Admit(ctx, conn, owners)
}

func (r *Restorer) readRoles(ctx context.Context, conn *pgx.Conn) error {
	roles, err := server.Rows[role](ctx, conn, `SELECT rolname, oid, rolsuper FROM pg_roles`)
	r.roles = map[string]role{}
	for _, role := range roles {
		r.roles[role.Name] = role
	}
	return err
}
