package schema

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/server"
)

// Fingerprint returns a value that changes whenever the schema does, and
// seldom otherwise. It takes no lock on the user's tables.
func Fingerprint(ctx context.Context, conn *pgx.Conn) (print string, err error) {
	if err := conn.QueryRow(ctx, fingerprintQuery()).Scan(&print); err != nil {
		return "", fmt.Errorf("look for schema changes: %w", err)
	}
	return print, nil
}

// fingerprintQuery sums up the row versions of the catalogs that pg_dump reads.
// VACUUM and ANALYZE write in place, and so leave no trace.
func fingerprintQuery() string {
	const (
		lasting   = " NOT IN (SELECT oid FROM pg_class WHERE relpersistence = 't' OR relnamespace = 'pg_toast'::regnamespace)"
		permanent = " NOT IN (SELECT oid FROM pg_namespace WHERE nspname ~ '^pg_(toast_)?temp_' OR nspname = '" + server.Name + "')"
	)
	sources := []string{
		"pg_attribute WHERE attrelid >= 16384 AND attrelid" + lasting,
		"pg_attrdef WHERE adrelid" + lasting, "pg_index WHERE indrelid" + lasting, "pg_trigger WHERE tgname <> '" + GuardTrigger + "' AND tgrelid" + lasting,
		"pg_sequence WHERE seqrelid" + lasting, "pg_rewrite WHERE ev_class" + lasting, "pg_inherits WHERE inhrelid" + lasting,
		"pg_constraint WHERE connamespace" + permanent, "pg_type WHERE typnamespace" + permanent,
		"pg_proc WHERE pronamespace" + permanent, "pg_namespace WHERE oid" + permanent,
		"pg_depend WHERE objid >= 16384 AND deptype IN ('a', 'e', 'x') AND classid <> 'pg_trigger'::regclass AND refobjid" + lasting,
		"pg_description WHERE classoid <> 'pg_namespace'::regclass OR objoid" + permanent,
	}
	sources = append(sources, strings.Fields(`pg_aggregate pg_am pg_amop pg_amproc pg_cast pg_collation pg_conversion
		pg_default_acl pg_enum pg_event_trigger pg_extension pg_foreign_data_wrapper pg_foreign_server
		pg_foreign_table pg_language pg_opclass pg_operator pg_opfamily pg_policy pg_publication pg_publication_rel pg_range
		pg_seclabel pg_statistic_ext pg_transform pg_ts_config pg_ts_config_map pg_ts_dict pg_ts_parser pg_ts_template`)...)
	for i, source := range sources {
		sources[i] = "(SELECT sum(hashtidextended(ctid, xmin::text::int8)) FROM " + source + ")"
	}
	// A relation's row is summed by its contents, since TRUNCATE and REFRESH write
	// a new version of it. Roles and user mappings can be read only through views.
	return "SELECT md5(ROW(" + strings.Join(sources, ", ") + `,
		(SELECT sum(hashtextextended(ROW(oid, relname, relnamespace, relowner, relacl, reloptions, relam, reloftype, relpersistence,
		   relrowsecurity, relforcerowsecurity, relreplident, relpartbound, relispopulated)::text, 0))
		 FROM pg_class WHERE relpersistence <> 't' AND (relnamespace <> 'pg_toast'::regnamespace OR reloptions IS NOT NULL)),
		(SELECT sum(hashtext(oid || rolname)) FROM pg_roles), (SELECT sum(hashtext(m::text)) FROM pg_user_mappings m))::text)`
}
