package schema

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/server"
)

// Schema is all that a standby needs to become an empty copy of the primary.
type Schema struct {
	// Objects come in an order in which they can be made.
	Objects []*Object
	// Tables are those whose rows are replicated, materialized views among them.
	Tables []*Table
	// Published has, for each of Tables, an id that changes if it ever leaves the publication.
	Published []uint32
	// Sequences are quoted and qualified. MemberSequences are those of extensions that count for the user.
	Sequences, MemberSequences []string
	// Roles are those that the objects mention.
	Roles []string
	// NotNulls are the constraints whose names pg_dump leaves to the server, which
	// picks another if a table made earlier has borrowed it, as LIKE does.
	NotNulls []NotNull
	// Labels changes when a label of an enum does, even if it changes back.
	Labels int64
	// Populated lists the OIDs of the materialized views that hold rows.
	Populated []uint32
	// Versions has the name and version of each extension. A map would not encode alike each time.
	Versions [][2]string
	// SearchPath is what the application's functions expect.
	SearchPath string
	// Identities has, for each of Tables, the replica identity that the agent replaced, or "".
	Identities []string
	// LargeObjects is set if the database has any and the user did not leave them out.
	LargeObjects bool
	// Followed is set if event triggers capture its changes.
	Followed bool
}

// NotNull is a NOT NULL constraint, which has a name from version 18 on. Table is quoted.
type NotNull struct{ Table, Column, Name string }

const notNullsQuery = `
	SELECT k.conrelid::regclass::text, a.attname, k.conname
	FROM pg_constraint k JOIN pg_attribute a ON (a.attrelid, a.attnum) = (k.conrelid, k.conkey[1])
	WHERE k.contype = 'n' AND k.conrelid >= 16384 AND NOT EXISTS (SELECT FROM pg_inherits WHERE k.conrelid IN (inhrelid, inhparent))
	  AND EXISTS (SELECT FROM pg_constraint twin WHERE (twin.conname, twin.connamespace) = (k.conname, k.connamespace) AND twin.oid <> k.oid)
	  AND (SELECT relpersistence FROM pg_class WHERE oid = k.conrelid) <> 't'
	ORDER BY k.oid`

// The search_path of a new session, less what its own role would add.
const searchPathQuery = `
	SELECT coalesce((SELECT substr(setting, length('search_path=') + 1) FROM pg_db_role_setting, unnest(setconfig) setting
	  WHERE setrole = 0 AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
	    AND setting LIKE 'search\_path=%' ORDER BY setdatabase DESC LIMIT 1), '"$user", public')`

// SearchPath returns the search path that the application's functions expect.
func SearchPath(ctx context.Context, conn *pgx.Conn) (path string, err error) {
	err = conn.QueryRow(ctx, searchPathQuery).Scan(&path)
	return path, err
}

// The roles that this database refers to. The first superuser is never recorded as one.
const rolesQuery = `
	SELECT rolname FROM pg_roles WHERE rolname !~ '^pg_' AND (oid = 10 OR oid IN (
	  SELECT refobjid FROM pg_shdepend WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())))
	ORDER BY 1`

const labelsQuery = `
	SELECT coalesce(sum(e.xmin::text::int8), 0) FROM pg_enum e JOIN pg_type t ON t.oid = e.enumtypid
	JOIN pg_namespace n ON n.oid = t.typnamespace WHERE ` + UserSchema

const publishedQuery = `
	SELECT coalesce(r.oid, (SELECT oid FROM pg_class WHERE oid = t.oid AND relkind = 'm'), 0) FROM unnest($1::oid[]) WITH ORDINALITY t (oid, n)
	LEFT JOIN (pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid AND p.pubname = '` + server.Name + `'
	           AND r.prqual IS NULL AND r.prattrs IS NULL) ON r.prrelid = t.oid
	ORDER BY t.n`

// dumpLockWait bounds how long pg_dump, holding some tables, waits for another.
// It is below the usual deadlock_timeout, so pg_dump gives way to a migration and not the reverse.
const dumpLockWait = "500ms"

// Read describes a database as the session's transaction, which
// must be repeatable-read, sees it. That must hold no lock on a catalog, and is left with none: if a
// VACUUM FULL waited for one, pg_dump would wait behind it, in a deadlock that the server cannot see.
func Read(ctx context.Context, db *server.DB, conn *pgx.Conn, filter Filter) (*Schema, error) {
	var (
		s        Schema
		snapshot string
		archive  bytes.Buffer
	)
	if err := conn.QueryRow(ctx, `SELECT pg_export_snapshot()`).Scan(&snapshot); err != nil {
		return nil, err
	}
	err := db.Dump(ctx, &archive, "--format=custom", "--schema-only", "--no-publications", "--no-subscriptions",
		"--exclude-schema="+server.Name, "--snapshot="+snapshot, "--lock-wait-timeout="+dumpLockWait)
	if err != nil {
		return nil, err
	}
	if s.Objects, err = parseArchive(archive.Bytes()); err != nil {
		return nil, err
	}
	s.Objects = slices.DeleteFunc(s.Objects, func(o *Object) bool { return o.Kind == "TRIGGER" && strings.HasSuffix(o.Name, " "+GuardTrigger) })
	s.Objects = slices.DeleteFunc(s.Objects, func(o *Object) bool { return o.Kind == "EVENT TRIGGER" && strings.HasPrefix(o.Name, server.Name+"_") })
	if err := server.Briefly(ctx, conn, func() error { return s.complete(ctx, conn, filter) }); err != nil {
		return nil, fmt.Errorf("describe the schema: %w", err)
	}
	return &s, nil
}

func (s *Schema) complete(ctx context.Context, conn *pgx.Conn, filter Filter) error {
	tables, err := ReadTablesAndViews(ctx, conn)
	if err != nil {
		return err
	}
	s.Tables = filter.Replicated(tables)
	if s.SearchPath, err = SearchPath(ctx, conn); err != nil {
		return err
	}
	if err := s.readExtensions(ctx, conn); err != nil {
		return err
	}
	if err := s.prune(ctx, conn, tables, filter); err != nil {
		return err
	}
	if err := s.assign(ctx, conn); err != nil {
		return err
	}
	if s.Published, err = Published(ctx, conn, s.Tables); err != nil {
		return err
	}
	if s.Populated, err = server.Column[uint32](ctx, conn, `SELECT oid FROM pg_class WHERE relkind = 'm' AND relispopulated`); err != nil {
		return err
	}
	if err := conn.QueryRow(ctx, labelsQuery).Scan(&s.Labels); err != nil {
		return err
	}
	if s.NotNulls, err = server.Rows[NotNull](ctx, conn, notNullsQuery); err != nil {
		return err
	}
	for _, o := range s.Objects {
		if o.Kind == "SEQUENCE" {
			s.Sequences = append(s.Sequences, server.Ident(o.Namespace, o.Name))
		}
	}
	roles, err := server.Column[string](ctx, conn, rolesQuery)
	s.Roles = slices.DeleteFunc(roles, func(role string) bool { return !s.mentions(role) })
	return err
}

// Published returns the id of each table's entry in the agent's publication,
// or 0 if it has none that covers all its rows and columns. A materialized view needs none.
func Published(ctx context.Context, conn *pgx.Conn, tables []*Table) ([]uint32, error) {
	return server.Column[uint32](ctx, conn, publishedQuery, OIDs(tables))
}

func (s *Schema) mentions(role string) bool {
	quoted := strings.ReplaceAll(role, `"`, `""`)
	return slices.ContainsFunc(s.Objects, func(o *Object) bool {
		switch o.Kind {
		case "ACL", "DEFAULT ACL", "POLICY", "USER MAPPING":
			return o.Owner == role || strings.Contains(o.Define, quoted)
		}
		return o.Owner == role
	})
}
