package schema

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/server"
)

// maxChanges is how many changes a message lists.
const maxChanges = 5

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

// Changes says how s differs from an earlier schema, or returns "" if a replica
// of that one is still right.
func (s *Schema) Changes(before *Schema) string {
	var changes []string
	if s.LargeObjects != before.LargeObjects {
		changes = append(changes, map[bool]string{
			true: "the database gained large objects, which cannot be replicated", false: "its large objects were removed or left out",
		}[s.LargeObjects])
	}
	was, is := before.definitions(), s.definitions()
	for _, name := range slices.Sorted(maps.Keys(is)) {
		if old, ok := was[name]; !ok {
			changes = append(changes, name+" was added"+statement(name, is[name]))
		} else if !slices.Equal(old, is[name]) {
			changes = append(changes, name+" was altered")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(was)) {
		if _, ok := is[name]; !ok {
			changes = append(changes, name+" was dropped")
		}
	}
	if len(changes) == 0 {
		changes = s.hiddenChanges(before)
	}
	if more := len(changes) - maxChanges; more > 0 {
		changes = append(changes[:maxChanges], fmt.Sprintf("and %d more", more))
	}
	return strings.ToValidUTF8(strings.Join(changes, ", "), "?")
}

func (s *Schema) definitions() map[string][]string {
	all := map[string][]string{}
	for _, o := range s.Objects {
		all[o.String()] = append(all[o.String()], o.Owner, o.AccessMethod, o.Define)
	}
	return all
}

// hiddenChanges finds what changes rows with no trace in the stream or the dump.
func (s *Schema) hiddenChanges(before *Schema) (changes []string) {
	if !slices.EqualFunc(s.Tables, before.Tables, func(a, b *Table) bool { return a.Name == b.Name }) {
		return []string{"other tables are chosen for replication"}
	}
	if s.Labels != before.Labels {
		changes = append(changes, "the labels of an enum were changed and changed back")
	}
	for i, t := range s.Tables {
		if change := t.HiddenChange(before.Tables[i], s.Published[i] != before.Published[i]); change != "" {
			changes = append(changes, change)
		}
	}
	return changes
}

// HiddenChange says what may have changed the table's rows since it was old, with no
// trace in the stream, or returns "". Republished is set if it has another entry in the publication.
func (t *Table) HiddenChange(old *Table, republished bool) string {
	switch {
	case t.OID != old.OID:
		return fmt.Sprintf("TABLE %s was replaced", t.Name)
	case republished:
		return fmt.Sprintf("TABLE %s was out of the publication for a time", t.Name)
	case !slices.EqualFunc(t.Columns, old.Columns, func(a, b Column) bool { return a.Number == b.Number }):
		return fmt.Sprintf("a column of TABLE %s was replaced", t.Name)
	case t.File != old.File && !slices.EqualFunc(t.Columns, old.Columns, survivedRewrite):
		return fmt.Sprintf("TABLE %s was rewritten by ALTER TABLE", t.Name)
	}
	return ""
}

// statement returns an index's definition for a message. Others may be long, or hold secrets.
func statement(name string, definition []string) string {
	if !strings.HasPrefix(name, "INDEX ") {
		return ""
	}
	return fmt.Sprintf(" (%.200s)", strings.TrimRight(definition[len(definition)-1], ";\n"))
}

// survivedRewrite tells VACUUM FULL and TRUNCATE, which touch a column's entry
// only to say that its value is now in every row, from ALTER TYPE ... USING.
func survivedRewrite(now, before Column) bool {
	is, was := now.Version, before.Version
	return is == was || (was.Missing && !is.Missing && is.Default == was.Default)
}
