package standby

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

// A read-only default yields to BEGIN READ WRITE, which some drivers send
// unasked, so each table also gets a trigger. It does not fire in the agent's
// sessions, and lets a superuser by who has turned the default off on purpose.
const refuseFunction = functionHead + `
	BEGIN
	  IF current_setting('is_superuser')::bool AND NOT current_setting('default_transaction_read_only')::bool THEN
	    RETURN NULL;
	  END IF;
	  RAISE read_only_sql_transaction USING MESSAGE = format('cannot execute %s on a read-only replica', TG_OP),
	    HINT = 'Write to the primary. This database is a standby of replagent.';
	END $$`

const functionHead = `
	CREATE OR REPLACE FUNCTION ` + server.Name + `.refuse() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$`

// The trigger is marked internal, as those of foreign keys are, so that a dump
// of the standby equals one of the primary. Only a superuser can do that.
const guardQuery = `
	SELECT format($$CREATE TRIGGER ` + schema.GuardTrigger + ` BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s
	    EXECUTE FUNCTION ` + server.Name + `.refuse();$$ || CASE WHEN current_setting('is_superuser')::bool THEN
	  $$UPDATE pg_trigger SET tgisinternal = true WHERE (tgrelid, tgname) = (%s, '` + schema.GuardTrigger + `')$$ ELSE '' END, c.oid::regclass, c.oid)
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE c.relkind IN ('r', 'p') AND ` + schema.UserRelation + ` AND has_table_privilege(c.oid, 'TRIGGER')
	  AND NOT EXISTS (SELECT FROM pg_trigger WHERE (tgrelid, tgname) = (c.oid, '` + schema.GuardTrigger + `'))`

// fence makes new sessions read-only, and ends those that began before. Until the database
// is on record as a standby's, an earlier call may have been cut off between the two.
func (t *Target) fence(ctx context.Context, conn *pgx.Conn, recorded bool) error {
	var fenced bool
	if err := conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_db_role_setting s JOIN pg_database d ON d.oid = s.setdatabase
		WHERE d.datname = current_database() AND s.setrole = 0 AND 'default_transaction_read_only=on' = ANY (s.setconfig))`,
	).Scan(&fenced); err != nil || (fenced && recorded) {
		return err
	}
	if err := server.Exec(ctx, conn, setReadOnly(t.db.Database())); err != nil {
		return err
	}
	others, err := server.Column[int](ctx, conn, `SELECT pid FROM pg_stat_activity WHERE datname = current_database()
		AND usesysid IS NOT NULL AND application_name <> current_setting('application_name')`)
	for _, pid := range others {
		if _, err := conn.Exec(ctx, `SELECT pg_terminate_backend($1)`, pid); err != nil {
			t.opts.Logger.Warn("a session from before the database became a standby can still write to it: end it", "pid", pid, "error", err)
		} else {
			t.opts.Logger.Info("ended a session that could still write", "pid", pid)
		}
	}
	return err
}
