package postgres

import (
	"github.com/replagent/replagent/internal/check"
	"github.com/replagent/replagent/internal/postgres/standby"
	"github.com/replagent/replagent/replication"
)

func (c *checker) standby() {
	var (
		owns, replicates, createsRoles bool
		encoding                       string
	)
	c.scan(`SELECT pg_has_role(datdba, 'USAGE'), has_parameter_privilege('session_replication_role', 'SET'),
		(SELECT rolsuper OR rolcreaterole FROM pg_roles WHERE rolname = current_user), current_setting('server_encoding')
		FROM pg_database WHERE datname = current_database()`, &owns, &replicates, &createsRoles, &encoding)
	if !owns {
		c.problem("privileges", c.role+" does not own the database", "ALTER DATABASE "+c.database+" OWNER TO "+c.role+";")
	}
	if !replicates {
		c.problem("privileges", c.role+" may not hold off triggers", "GRANT SET ON PARAMETER session_replication_role TO "+c.role+";")
	}
	if owns && replicates {
		c.ok("privileges", c.role+" has all that a standby needs")
	}
	if !createsRoles {
		c.note("roles", c.role+" cannot create the roles that the primary's schema names",
			"create each, and for an owner GRANT it TO "+c.role+"; or ALTER ROLE "+c.role+" CREATEROLE;")
	}
	if !c.superuser {
		c.note("read-only", "an owner can still change the schema here after BEGIN READ WRITE", "only an agent that is a superuser can refuse that")
	}
	c.ok("encoding", encoding+", which must be the primary's too")
	c.dump(c.contents(), "to set data aside before a copy replaces it")
}

// contents checks what the database holds, and returns how much pg_dump matters.
func (c *checker) contents() check.Level {
	const subject = "contents"
	if c.err != nil {
		return check.Note
	}
	holding, err := standby.Inspect(c.ctx, c.conn)
	switch {
	case err != nil:
		c.problem(subject, err.Error(), "")
	case holding.Contents == replication.Foreign && c.opts.Overwrite:
		c.note(subject, "the database will be dumped and then replaced: "+holding.Detail, "")
		return check.Problem
	case holding.Contents == replication.Foreign:
		c.problem(subject, "the database is not empty: "+holding.Detail, "use an empty one, or give --overwrite to dump its contents and replace them")
	case holding.Contents == replication.Diverged:
		c.note(subject, "the database will be resynced: "+holding.Detail, "")
	case holding.Detail != "":
		c.note(subject, "the replica has stopped: "+holding.Detail, standby.FreshCopy)
	default:
		c.ok(subject, map[replication.Contents]string{
			replication.Empty: "empty", replication.Partial: "a copy that is under way", replication.Replica: "a replica at " + holding.Position.String(),
		}[holding.Contents])
	}
	return check.Note
}
