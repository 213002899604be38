package postgres

import (
	"context"
	"fmt"

	"github.com/replagent/replagent/internal/check"
	"github.com/replagent/replagent/internal/postgres/capture"
	"github.com/replagent/replagent/internal/postgres/majority"
	"github.com/replagent/replagent/internal/postgres/schema"
)

const failoverSubject = "failover"

// The settings by which commits in this database would not wait.
const optOutQuery = `
	SELECT concat_ws(' in ', 'role ' || quote_ident(r.rolname), 'database ' || quote_ident(d.datname),
	  CASE WHEN (s.setrole, s.setdatabase) = (0, 0) THEN 'every role' END)
	FROM pg_db_role_setting s LEFT JOIN pg_roles r ON r.oid = s.setrole LEFT JOIN pg_database d ON d.oid = s.setdatabase
	WHERE (s.setdatabase = 0 OR d.datname = current_database())
	  AND EXISTS (SELECT FROM unnest(s.setconfig) c WHERE c ~* '^synchronous_commit=(off|local|false|no|0)$') ORDER BY 1`

// CanLead implements replication.Successor.
func (e *Engine) CanLead(ctx context.Context) error {
	return check.Err(inspect(ctx, e.opts, func(c *checker) {
		c.successor()
		var obstacle string
		if c.err == nil {
			obstacle, c.err = capture.Obstacle(ctx, c.conn)
		}
		if obstacle != "" {
			c.problem("slots", "writes would stay stopped until "+obstacle+" has ended, since a new slot waits for it", "end it first")
		}
	}))
}

// successor checks that a standby could become the primary.
func (c *checker) successor() {
	c.wal()
	c.dump(check.Problem, "to read its schema once it is the primary")
	var tables []*schema.Table
	if c.err == nil {
		tables, c.err = schema.ReadTables(c.ctx, c.conn)
	}
	c.primaryPrivileges(c.opts.filter().Replicated(tables))
}

// majorityCommit checks that commits can be made to wait for a majority, and harm nobody else.
func (c *checker) majorityCommit() {
	var setting majority.Setting
	if c.err == nil {
		setting, c.err = majority.Read(c.ctx, c.conn)
	}
	if err := setting.Conflict(); err != nil {
		c.problem(failoverSubject, err.Error(), "use ha.failover: manual, or ALTER SYSTEM SET synchronous_standby_names = ''; SELECT pg_reload_conf();")
	}
	if others := c.names(`SELECT quote_ident(datname) FROM pg_database
		WHERE datallowconn AND NOT datistemplate AND datname NOT IN (current_database(), 'postgres') ORDER BY 1`); len(others) > 0 {
		c.problem(failoverSubject, "synchronous_standby_names is server-wide, so commits in "+list(others)+" would block whenever this agent is down or has no majority",
			"give this database a server of its own, or use ha.failover: manual")
	}
	c.optOuts()
	c.failoverPrivileges()
}

func (c *checker) optOuts() {
	const subject = "synchronous_commit"
	var value, source string
	if c.err == nil {
		value, source, c.err = c.db.Unpinned(c.ctx, subject)
	}
	if (value == "off" || value == "local") && (source == "configuration file" || source == "command line") {
		c.problem(subject, "it is "+value+" for the whole server, so no commit would wait for a majority",
			"ALTER SYSTEM SET synchronous_commit = on; SELECT pg_reload_conf();")
	}
	for _, who := range c.names(optOutQuery) {
		c.note(subject, fmt.Sprintf("%s opts out: its commits do not wait for a majority, and a failover can lose them", who),
			"unless that is meant, ALTER ROLE or ALTER DATABASE ... RESET synchronous_commit;")
	}
}

func (c *checker) failoverPrivileges() {
	before := len(c.findings)
	for _, need := range []struct{ has, to, fix string }{
		{
			`(SELECT pg_has_role(datdba, 'USAGE') FROM pg_database WHERE datname = current_database())`,
			"make the database read-only", "ALTER DATABASE " + c.database + " OWNER TO ",
		},
		{`has_parameter_privilege('session_replication_role', 'SET')`, "apply changes as a standby", "GRANT SET ON PARAMETER session_replication_role TO "},
		{`has_parameter_privilege('synchronous_standby_names', 'ALTER SYSTEM')`, "make commits wait", "GRANT ALTER SYSTEM ON PARAMETER synchronous_standby_names TO "},
		{`has_function_privilege('pg_reload_conf()', 'EXECUTE')`, "reload the server's settings", "GRANT EXECUTE ON FUNCTION pg_reload_conf() TO "},
		{`pg_has_role('pg_read_all_stats', 'USAGE')`, "see which commits are waiting", "GRANT pg_read_all_stats TO "},
		{`pg_has_role('pg_signal_backend', 'USAGE')`, "end the application's sessions", "GRANT pg_signal_backend TO "},
	} {
		var has bool
		if c.scan("SELECT "+need.has, &has); !has {
			c.problem("privileges", c.role+" may not "+need.to+", which automatic failover needs", need.fix+c.role+";")
		}
	}
	if len(c.findings) == before {
		c.ok(failoverSubject, c.role+" may fence the database and make commits wait")
	}
	if !c.superuser {
		c.note(failoverSubject, c.role+" cannot end a superuser's session, so one that is in mid-commit holds up a change of role",
			"keep applications off superuser roles")
	}
}
