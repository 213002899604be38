package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/check"
	"github.com/replagent/replagent/internal/postgres/server"
)

// The major versions that the engine is tested on.
const (
	oldestVersion = 15
	newestVersion = 18
)

const (
	unreachable = "database server"
	// maxNamed is how many objects a finding lists.
	maxNamed = 5
)

// Unreachable reports whether a finding says only that the server is down, starting
// or stopping, which an agent can wait out.
func Unreachable(f check.Finding) bool { return f.Subject == unreachable }

// checker gathers findings. After a query fails, the rest are skipped.
type checker struct {
	ctx      context.Context
	opts     Options
	db       *server.DB
	conn     *pgx.Conn
	findings []check.Finding
	err      error
	// role and database are quoted.
	role, database string
	superuser      bool
}

// Check says whether an agent can take a role in a database, and how to mend
// what stands in the way. It changes nothing, and may be used while one runs.
func Check(ctx context.Context, opts Options, role ha.Role) []check.Finding {
	return inspect(ctx, opts, func(c *checker) {
		if role == ha.RolePrimary {
			c.primary()
		} else {
			c.standby()
		}
		if opts.AutoFailover && role != ha.RolePrimary {
			c.successor()
		}
		if opts.AutoFailover {
			c.majorityCommit()
		}
	})
}

func inspect(ctx context.Context, opts Options, checks func(*checker)) []check.Finding {
	c := &checker{ctx: ctx, opts: opts}
	var err error
	if c.db, err = server.Open(opts.URL, nil); err != nil {
		c.problem("database", err.Error(), "correct db")
		return c.findings
	}
	defer c.db.Close()
	if c.connect() {
		defer server.Close(c.conn)
		checks(c)
	}
	switch err, c.err = c.err, nil; {
	case server.Unreachable(err):
		c.problem(unreachable, "the checks could not be finished: "+oneLine(err), "try again once the server is up")
	case err != nil:
		c.problem("database", "the checks could not be finished: "+oneLine(err), "")
	}
	return c.findings
}

func (c *checker) connect() bool {
	const unknownDatabase = "3D000"
	var err error
	c.database = quote(c.db.Database())
	switch c.conn, err = c.db.Visit(c.ctx); {
	case server.Unreachable(err):
		c.problem(unreachable, oneLine(err), "start the server, or correct the host and port in db")
	case server.Code(err) == unknownDatabase:
		c.problem("database", oneLine(err), "CREATE DATABASE "+c.database+"; or correct db")
	case err != nil:
		c.problem("database", oneLine(err), "correct the user and password in db or ~/.pgpass, or allow them in pg_hba.conf")
	}
	if err != nil {
		return false
	}
	version := c.db.Version()
	var recovering bool
	c.scan(`SELECT quote_ident(current_user), current_setting('is_superuser')::bool, pg_is_in_recovery()`, &c.role, &c.superuser, &recovering)
	switch {
	case version < oldestVersion:
		c.problem("version", fmt.Sprintf("the server runs PostgreSQL %d", version), fmt.Sprintf("upgrade it to %d or later", oldestVersion))
	case recovering:
		c.problem("database", "the server is a physical standby, and takes no writes", "point db at a server that is not in recovery")
	default:
		c.ok("database", fmt.Sprintf("%s on PostgreSQL %d, as %s", c.database, version, c.role))
		if version > newestVersion {
			c.note("version", fmt.Sprintf("this replagent was tested up to PostgreSQL %d", newestVersion), "upgrade replagent")
		}
		return true
	}
	server.Close(c.conn)
	return false
}

func (c *checker) add(level check.Level, subject, detail, fix string) {
	if c.err == nil {
		c.findings = append(c.findings, check.Finding{Level: level, Subject: subject, Detail: strings.ToValidUTF8(detail, "?"), Fix: fix})
	}
}

func (c *checker) ok(subject, detail string)           { c.add(check.OK, subject, detail, "") }
func (c *checker) note(subject, detail, fix string)    { c.add(check.Note, subject, detail, fix) }
func (c *checker) problem(subject, detail, fix string) { c.add(check.Problem, subject, detail, fix) }

func (c *checker) scan(query string, into ...any) {
	if c.err == nil {
		c.err = c.conn.QueryRow(c.ctx, query).Scan(into...)
	}
}

func (c *checker) names(query string, args ...any) (names []string) {
	if c.err == nil {
		names, c.err = server.Column[string](c.ctx, c.conn, query, args...)
	}
	return names
}

// dump checks for pg_dump, whose absence is of the given level.
func (c *checker) dump(level check.Level, use string) {
	if path, err := c.db.FindDump(c.ctx); err != nil {
		c.add(level, "pg_dump", err.Error()+", "+use,
			fmt.Sprintf("install it (Debian: apt install postgresql-client-%d) and put it first on PATH", c.db.Version()))
	} else {
		c.ok("pg_dump", path+" can read this server")
	}
}

func (c *checker) free(subject, setting, usedQuery string, needed bool) {
	var limit, used int
	c.scan(fmt.Sprintf(`SELECT current_setting('%s')::int, (%s)`, setting, usedQuery), &limit, &used)
	if needed && used >= limit {
		c.problem(subject, fmt.Sprintf("%s is %d, and %d are in use", setting, limit, used),
			fmt.Sprintf("ALTER SYSTEM SET %s = %d; then restart the server", setting, limit+4))
	} else {
		c.ok(subject, fmt.Sprintf("%d of %d in use", used, limit))
	}
}

func list(names []string) string {
	if more := len(names) - maxNamed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), more)
	}
	return strings.Join(names, ", ")
}

func oneLine(err error) string {
	return strings.Join(slices.Compact(strings.Split(strings.ReplaceAll(err.Error(), "\t", ""), "\n")), " ")
}

// quote leaves a plain name as it is, as a person would write it.
func quote(name string) string {
	if strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") == "" && name >= "_" {
		return name
	}
	return server.Ident(name)
}
