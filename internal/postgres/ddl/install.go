package ddl

import (
	"context"
	"embed"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

//go:embed sql/*.sql
var sources embed.FS

// pinned shields the triggers from the settings of the user's session. They wait for a
// lock for less than deadlock_timeout, so that they give way before the application does.
const pinned = `SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, MDY' SET IntervalStyle = postgres SET TimeZone = 'UTC'
	SET extra_float_digits = 3 SET bytea_output = hex SET lc_monetary = 'C' SET array_nulls = on SET standard_conforming_strings = on
	SET quote_all_identifiers = off SET transform_null_equals = off SET client_min_messages = error SET lock_timeout = '100ms' SET jit = off
	SET max_parallel_workers_per_gather = 0 SET plan_cache_mode = force_generic_plan SET enable_indexscan = on
	SET plpgsql.extra_errors = 'none' SET plpgsql.variable_conflict = error`

// The check is what keeps out pg_write_all_data, which needs no grant.
const logTable = `
	CREATE TABLE IF NOT EXISTS replagent.log (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), format int NOT NULL DEFAULT %d,
	  kind text NOT NULL CHECK (pg_has_role(10::oid, 'MEMBER')), body text NOT NULL);
	ALTER TABLE replagent.log ALTER body SET STORAGE EXTERNAL`

// Default privileges of the agent's role must not open any of it to others.
const seal = `
	DO $$ DECLARE grantee text; BEGIN
	  FOR grantee IN SELECT 'PUBLIC' UNION SELECT a.grantee::regrole::text FROM pg_default_acl, aclexplode(defaclacl) a
	    WHERE defaclrole = current_user::regrole AND a.grantee NOT IN (0, defaclrole) LOOP
	    EXECUTE format('REVOKE ALL ON SCHEMA replagent FROM %s; REVOKE ALL ON ALL TABLES IN SCHEMA replagent FROM %1$s', grantee);
	  END LOOP;
	  REVOKE ALL ON ALL FUNCTIONS IN SCHEMA replagent FROM PUBLIC;
	END $$`

// The last does not fire in a session that applies changes.
const triggersQuery = `
	SELECT format('DROP EVENT TRIGGER IF EXISTS %s; CREATE EVENT TRIGGER %1$s ON %s %s EXECUTE FUNCTION %s; ALTER EVENT TRIGGER %1$s ENABLE %5$s',
	  name, event, tags, function, CASE mode WHEN 'A' THEN 'ALWAYS' END)
	FROM (VALUES ('replagent_start', 'ddl_command_start', 'WHEN TAG IN (''ALTER TABLE'')', 'replagent.command_starting()', 'A'),
	  ('replagent_drop', 'sql_drop', '', 'replagent.objects_dropped()', 'A'),
	  ('replagent_end', 'ddl_command_end', '', 'replagent.command_ended()', 'A'),
	  ('replagent_fence', 'ddl_command_start', '', 'replagent.refuse_command()', 'O')) wanted (name, event, tags, function, mode)
	WHERE NOT EXISTS (SELECT FROM pg_event_trigger WHERE (evtname, evtenabled::text, evtfoid) = (name, mode, function::regprocedure))
	UNION ALL SELECT 'ALTER PUBLICATION replagent ADD TABLE replagent.log' FROM pg_publication p
	WHERE $1 AND pubname = 'replagent' AND NOT EXISTS (SELECT FROM pg_publication_rel WHERE (prpubid, prrelid) = (p.oid, 'replagent.log'::regclass))`

// Whoever owns the schema can replace what the triggers call.
const capableQuery = `
	SELECT current_setting('is_superuser')::bool
	  AND NOT EXISTS (SELECT FROM pg_namespace n JOIN pg_roles r ON r.oid = n.nspowner WHERE nspname = 'replagent' AND NOT r.rolsuper)`

const stampQuery = `
	SELECT coalesce(to_regclass('replagent.log')::oid, 0), concat(
	  (SELECT string_agg(concat(evtname, oid, ' ', xmin), ' ' ORDER BY evtname) FROM pg_event_trigger WHERE evtname LIKE 'replagent\_%'),
	  (SELECT concat(' ', r.oid, prqual, prattrs) FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
	   WHERE pubname = 'replagent' AND prrelid = to_regclass('replagent.log')))`

// Installed is the condition that the schema n has the functions of this package.
const Installed = `EXISTS (SELECT FROM pg_proc WHERE pronamespace = n.oid AND proname = 'installed')`

// Capture identifies the triggers in a primary. The zero value is none.
type Capture struct {
	// Log is the OID of the table that they write.
	Log uint32
	// Stamp changes if they are ever dropped, disabled or unpublished.
	Stamp string
}

// Capable reports whether the session's role can install the triggers.
func Capable(ctx context.Context, conn *pgx.Conn) (capable bool, err error) {
	err = conn.QueryRow(ctx, capableQuery).Scan(&capable)
	return capable, err
}

// Enable returns the statement after which a role is Capable.
func Enable(role string) string { return "ALTER ROLE " + role + " SUPERUSER;" }

// Install puts the triggers in a primary whose publication exists, if the role is Capable.
func Install(ctx context.Context, conn *pgx.Conn, filter schema.Filter) (c Capture, err error) {
	if capable, err := Capable(ctx, conn); !capable {
		return c, err
	}
	if err := install(ctx, conn, filter, true); err != nil {
		return c, fmt.Errorf("install the event triggers: %w", err)
	}
	return current(ctx, conn)
}

// Mirror gives a standby the primary's triggers, which capture nothing there, so
// that the two dump alike and it refuses commands. It does nothing unless the role is Capable.
func Mirror(ctx context.Context, conn *pgx.Conn) error {
	if capable, err := Capable(ctx, conn); !capable {
		return err
	}
	return install(ctx, conn, schema.Filter{}, false)
}

func current(ctx context.Context, conn *pgx.Conn) (c Capture, err error) {
	err = conn.QueryRow(ctx, stampQuery).Scan(&c.Log, &c.Stamp)
	return c, err
}

func install(ctx context.Context, conn *pgx.Conn, filter schema.Filter, publish bool) error {
	return pgx.BeginFunc(ctx, conn, func(pgx.Tx) error {
		// The application's own event triggers are for its schema, not for the agent's.
		if _, err := conn.Exec(ctx, "SET LOCAL session_replication_role = replica"); err != nil {
			return err
		}
		var complete bool
		if err := conn.QueryRow(ctx, `SELECT to_regclass('replagent.log') IS NOT NULL`).Scan(&complete); err != nil {
			return err
		}
		if !complete {
			if err := server.Exec(ctx, conn, "CREATE SCHEMA IF NOT EXISTS replagent", fmt.Sprintf(logTable, codec.Format), seal); err != nil {
				return err
			}
		}
		if err := prepare(ctx, conn); err != nil {
			return err
		}
		if err := define(ctx, conn, "installed_capture", source("versions", "publish", "refill", "capture", "fence")+choice(filter)); err != nil {
			return err
		}
		return server.ExecEach(ctx, conn, triggersQuery, publish)
	})
}

// prepare defines the functions that both ends need, in a transaction.
func prepare(ctx context.Context, conn *pgx.Conn) error {
	return define(ctx, conn, "installed", source("describe", "relations", "others"))
}

func source(names ...string) string {
	var all strings.Builder
	for _, name := range names {
		text, _ := sources.ReadFile("sql/" + name + ".sql") // embedded
		all.Write(text)
	}
	return strings.NewReplacer(":pinned", pinned, ":of_the_catalog", schema.OfTheCatalog).Replace(all.String())
}

// define runs a script, unless the function called marker says that this very one has been run.
func define(ctx context.Context, conn *pgx.Conn, marker, script string) error {
	body := fmt.Sprintf("SELECT '%d %x'", codec.Format, xxh3.HashString(script))
	found, err := server.Column[string](ctx, conn, `SELECT prosrc FROM pg_proc WHERE oid = to_regprocedure($1)`, "replagent."+marker+"()")
	if err != nil {
		return err
	}
	if len(found) > 0 {
		var format int
		_, _ = fmt.Sscanf(found[0], "SELECT '%d", &format) // 0 counts as damaged
		if err := codec.CheckFormat("the function replagent."+marker, format); err != nil || found[0] == body {
			return err
		}
	}
	return server.Exec(ctx, conn, "SET LOCAL check_function_bodies = off", script,
		fmt.Sprintf("CREATE OR REPLACE FUNCTION replagent.%s() RETURNS text LANGUAGE sql AS %s", marker, server.Literal(body)), seal)
}

// choice returns the functions that know the filter.
func choice(filter schema.Filter) string {
	matches := func(patterns []string, none string) string {
		if len(patterns) == 0 {
			return none
		}
		return `EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
			WHERE c.oid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_ancestors($1)) || $1) AND (` + schema.MatchesSQL(patterns) + "))"
	}
	return fmt.Sprintf(`
		CREATE OR REPLACE FUNCTION replagent.filtered() RETURNS bool LANGUAGE sql STABLE AS 'SELECT %t';
		CREATE OR REPLACE FUNCTION replagent.chosen(oid) RETURNS bool LANGUAGE sql STABLE AS %s`,
		len(filter.Include)+len(filter.Exclude) > 0, server.Literal("SELECT "+matches(filter.Include, "true")+" AND NOT "+matches(filter.Exclude, "false")))
}

// Remove drops all that Install made, unless the schema is also a standby's.
func Remove(ctx context.Context, conn *pgx.Conn) error {
	return server.ExecEach(ctx, conn, `SELECT 'DROP SCHEMA replagent CASCADE' FROM pg_namespace n WHERE nspname = 'replagent' AND `+Installed+`
		AND NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = 'state')`)
}

// Replaced returns the triggers' word on the replica identities that the agent
// replaced, by table OID. An empty one means that the present identity is the user's own.
func Replaced(ctx context.Context, conn *pgx.Conn) (map[uint32]string, error) {
	type note struct {
		Table    uint32
		Identity string
	}
	notes, err := server.Rows[note](ctx, conn, `SELECT prrelid, description FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
		JOIN pg_description ON (objoid, classoid) = (r.oid, r.tableoid) WHERE pubname = 'replagent'`)
	replaced := map[uint32]string{}
	for _, n := range notes {
		replaced[n.Table] = n.Identity
	}
	return replaced, err
}
