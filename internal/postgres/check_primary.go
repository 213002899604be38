package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/replagent/replagent/internal/check"
	"github.com/replagent/replagent/internal/postgres/capture"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/owner"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/postgres/standby"
)

func (c *checker) primary() {
	c.wal()
	c.dump(check.Problem, "to read its schema")
	c.ownNames()
	tables := c.tables()
	c.primaryPrivileges(tables)
	c.schemaChanges()
	c.leftOut()

	var encoding string
	c.scan(`SHOW server_encoding`, &encoding)
	c.ok("encoding", encoding+", which a standby's database must have too")
	if names := c.names(`SELECT extname FROM pg_extension WHERE oid >= 16384 ORDER BY 1`); len(names) > 0 {
		c.note("extensions", "a standby's server must have "+list(names), "install their packages there")
	}
}

func (c *checker) wal() {
	var (
		level, limit, synchronous string
		exists, active, lost      bool
	)
	c.scan(`SELECT current_setting('wal_level'), current_setting('max_slot_wal_keep_size'), current_setting('synchronous_standby_names'),
		s.slot_name IS NOT NULL, coalesce(s.active, false), coalesce(s.wal_status = 'lost', false)
		FROM (SELECT) one LEFT JOIN pg_replication_slots s ON s.slot_name = `+server.SlotName, &level, &limit, &synchronous, &exists, &active, &lost)
	if level == "logical" {
		c.ok("wal_level", level)
	} else {
		c.problem("wal_level", "wal_level is "+level+", and must be logical", "ALTER SYSTEM SET wal_level = logical; then restart the server")
	}
	c.free("slots", "max_replication_slots", `SELECT count(*) FROM pg_replication_slots`, !exists)
	c.free("walsenders", "max_wal_senders", `SELECT count(*) FROM pg_stat_replication`, !active)
	if lost {
		c.note("slots", "the agent's slot was invalidated, so every standby will take a new copy", "")
	}
	if limit == "-1" {
		c.note("WAL limit", "while the agent is down, its slot keeps WAL without limit",
			"ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; SELECT pg_reload_conf(); (past the limit, standbys take a new copy)")
	} else {
		c.ok("WAL limit", "max_slot_wal_keep_size is "+limit)
	}
	if strings.Contains(synchronous, "*") {
		c.problem("synchronous standbys", "the * in synchronous_standby_names would let the agent acknowledge commits in a standby's place",
			"ALTER SYSTEM SET synchronous_standby_names = '<their names>'; SELECT pg_reload_conf();")
	}
}

// ownNames checks that the names of the agent's own objects are free.
func (c *checker) ownNames() {
	if c.err != nil {
		return
	}
	if err := capture.CheckPublication(c.ctx, c.conn); err != nil {
		c.problem("publication", err.Error(), "")
	}
	if joined, err := standby.Joined(c.ctx, c.conn); errors.Is(err, standby.ErrForeignSchema) {
		c.problem("database", err.Error(), "")
		return
	} else if !joined && err == nil {
		return
	}
	var holder string
	if holder, c.err = server.Holder(c.ctx, c.conn); holder != "" {
		c.problem("database", fmt.Sprintf("%v as a standby: %q", server.ErrClaimed, holder), "use another database")
	} else {
		c.problem("database", "it is a standby's", "give --follow, or run `replagent detach` to make it an ordinary database")
	}
}

// tables returns those that will be replicated.
func (c *checker) tables() []*schema.Table {
	filter := c.opts.filter()
	if err := filter.Validate(); err != nil {
		c.problem("tables", err.Error(), "correct tables.include or tables.exclude")
		return nil
	}
	var all []*schema.Table
	if c.err == nil {
		all, c.err = schema.ReadTables(c.ctx, c.conn)
	}
	for _, pattern := range slices.Concat(filter.Include, filter.Exclude) {
		if !slices.ContainsFunc(all, func(t *schema.Table) bool { return schema.Matches(pattern, t.Lineage()...) }) {
			c.note("tables", fmt.Sprintf("the pattern %q matches no table", pattern), "correct tables.include or tables.exclude")
		}
	}
	tables := filter.Replicated(all)
	c.ok("tables", fmt.Sprintf("%d of %d are replicated", len(tables), len(all)))
	var keyless, unlogged []string
	for _, t := range all {
		switch {
		case !filter.Allows(t.Lineage()...):
		case t.Unlogged:
			unlogged = append(unlogged, t.String())
		case capture.Unfit(t) != "":
			c.problem("tables", capture.Unfit(t)+", so publishing it would make its updates fail", "give it a primary key, or list it in tables.exclude")
		case !t.Identified:
			keyless = append(keyless, t.String())
		}
	}
	if len(keyless) > 0 {
		c.note("replica identity", list(keyless)+" will get REPLICA IDENTITY FULL until detach, for want of a usable key",
			"a primary key makes updates cheaper on both ends")
	}
	if len(unlogged) > 0 {
		c.note("unlogged tables", list(unlogged)+" will be empty on a standby", "ALTER TABLE ... SET LOGGED, for any whose rows you need")
	}
	if names := c.names(owner.DeferredTriggers); len(names) > 0 {
		c.problem("triggers", "on a standby, the deferrable trigger "+list(names)+" would run with the agent's rights",
			"ALTER TABLE ... ENABLE TRIGGER ..., without ALWAYS or REPLICA")
	}
	return tables
}

func (c *checker) primaryPrivileges(tables []*schema.Table) {
	before := len(c.findings)
	var replicates, creates bool
	c.scan(`SELECT rolsuper OR rolreplication, has_database_privilege(current_database(), 'CREATE') FROM pg_roles WHERE rolname = current_user`,
		&replicates, &creates)
	if !replicates {
		c.problem("privileges", c.role+" may not read a slot", "ALTER ROLE "+c.role+" REPLICATION;")
	}
	if !creates {
		c.problem("privileges", c.role+" may not create a publication", "GRANT CREATE ON DATABASE "+c.database+" TO "+c.role+";")
	}
	var unreadable []string
	if c.err == nil {
		unreadable, c.err = capture.Unreadable(c.ctx, c.conn)
	}
	if len(unreadable) > 0 {
		c.problem("privileges", c.role+" may not read "+list(unreadable), "GRANT pg_read_all_data TO "+c.role+";")
	}
	oids := schema.OIDs(tables)
	for _, role := range c.names(`SELECT DISTINCT relowner::regrole::text FROM pg_class WHERE oid = ANY ($1) AND NOT pg_has_role(relowner, 'USAGE')`, oids) {
		c.problem("privileges", c.role+" may not publish the tables that "+role+" owns", "GRANT "+role+" TO "+c.role+";")
	}
	if names := c.names(`SELECT t::regclass::text FROM unnest($1::oid[]) t WHERE row_security_active(t)`, oids); len(names) > 0 {
		c.problem("privileges", "row-level security would hide rows of "+list(names)+" from "+c.role, "ALTER ROLE "+c.role+" BYPASSRLS;")
	}
	if len(c.findings) == before {
		c.ok("privileges", c.role+" has all that a primary needs")
	}
}

func (c *checker) schemaChanges() {
	var capable bool
	if c.err == nil {
		capable, c.err = ddl.Capable(c.ctx, c.conn)
	}
	if !capable {
		c.note("schema changes", c.role+" may not install event triggers, so a schema change stops each standby until it is repaired", ddl.Enable(c.role))
		return
	}
	c.ok("schema changes", "event triggers capture them")
	if names := c.names(`SELECT pubname FROM pg_publication WHERE puballtables`); len(names) > 0 {
		c.note("schema changes", "the publication "+list(names)+" is of all tables, so its subscribers need the agent's log too",
			"on each: CREATE SCHEMA replagent; CREATE TABLE replagent.log (id uuid PRIMARY KEY, format int, kind text, body text);")
	}
}

// leftOut checks for data that no stream carries.
func (c *checker) leftOut() {
	var large bool
	if c.err == nil {
		large, c.err = capture.HasLargeObjects(c.ctx, c.conn)
	}
	switch {
	case large && c.opts.SkipLargeObjects:
		c.note("large objects", "they are left out, so references to them will dangle on a standby", "")
	case large:
		c.problem("large objects", capture.ErrLargeObjects.Error(), capture.LargeObjectsFix)
	}
	if names := c.names(`SELECT c.oid::regclass::text FROM pg_extension JOIN pg_class c ON c.oid = ANY (extconfig)
		WHERE NOT pg_has_role(c.relowner, 'USAGE') ORDER BY 1`); len(names) > 0 {
		c.note("extensions", "rows added to an extension's own "+list(names)+" are not replicated, since "+c.role+" may not publish them", ddl.Enable(c.role))
	}
	if names := c.names(`SELECT oid::regclass::text FROM pg_class WHERE relkind = 'm' AND NOT current_setting('is_superuser')::bool ORDER BY 1`); len(names) > 0 {
		c.note("materialized views", "a standby fills "+list(names)+" by running the query itself, and only during a copy", ddl.Enable(c.role))
	}
}
