package digest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/mvcc"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication/verify"
	"github.com/replagent/replagent/watchdog"
)

// holdLimit is how long the server lets an unused snapshot hold back vacuum.
const holdLimit = "1h"

// The tables whose indexes or statistics have an expression that needs a user's
// function or type. Planning any query on one evaluates its constant parts.
const plannedQuery = `
	SELECT c.oid, c.relowner FROM pg_class c JOIN pg_roles r ON r.oid = c.relowner, LATERAL (
	  SELECT concat(indexprs::text, indpred::text) FROM pg_index WHERE indrelid = c.oid
	  UNION ALL SELECT stxexprs::text FROM pg_statistic_ext WHERE stxrelid = c.oid) e (tree)
	WHERE c.relkind IN ('r', 'm') AND c.relpersistence = 'p' AND NOT r.rolsuper AND r.rolname <> current_user AND EXISTS (
	  SELECT FROM regexp_matches(tree, ':(?:funcid|opfuncid|resulttype) (\d+)', 'g') m WHERE m[1]::int8 >= 16384)`

// So such a query is planned by a function of the owner's that lasts as long as
// the session. The transaction is read-only, and what the owner's code sets is
// rolled back before the agent runs anything but a FETCH.
const definePlanner = `
	CREATE FUNCTION pg_temp.plan_as_%[1]d(query text) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
	SET search_path = pg_catalog, pg_temp AS $$
	DECLARE planned refcursor := 'planned'; BEGIN OPEN planned NO SCROLL FOR EXECUTE query; END $$;
	ALTER FUNCTION pg_temp.plan_as_%[1]d OWNER TO %[2]s`

// ErrChanged means that what a snapshot saw can no longer be read under it.
var ErrChanged = errors.New("was truncated, rewritten, altered or dropped during the comparison: run it again")

// Undefined reports whether a statement named a table, column or schema that is no longer there.
func Undefined(err error) bool {
	return slices.Contains([]string{"42P01", "42703", "3F000"}, server.Code(err))
}

// Session reads tables under one snapshot, and locks each only while it reads a slice.
type Session struct {
	db   *server.DB
	conn *pgx.Conn
	// planners has the owner of each table that must plan the queries on it.
	planners map[uint32]uint32
}

// Connect opens a session that has no snapshot yet.
func Connect(ctx context.Context, db *server.DB) (*Session, error) {
	conn, err := db.Connect(ctx, server.Settings{"idle_in_transaction_session_timeout": holdLimit})
	if err != nil {
		return nil, err
	}
	s := &Session{db: db, conn: conn, planners: map[uint32]uint32{}}
	if err := s.admit(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("prepare to read tables as their owners: %w", err)
	}
	return s, nil
}

func (s *Session) admit(ctx context.Context) error {
	tables, err := server.Rows[struct{ OID, Owner uint32 }](ctx, s.conn, plannedQuery)
	if err != nil {
		return err
	}
	var owners []uint32
	for _, t := range tables {
		s.planners[t.OID], owners = t.Owner, append(owners, t.Owner)
	}
	roles, err := server.Rows[struct {
		OID  uint32
		Name string
	}](ctx, s.conn, `SELECT oid, rolname FROM pg_roles WHERE oid = ANY ($1)`, owners)
	for _, role := range roles {
		if err := server.Exec(ctx, s.conn, fmt.Sprintf(definePlanner, role.OID, server.Ident(role.Name))); err != nil {
			return err
		}
	}
	return err
}

// Close ends the session and its snapshot.
func (s *Session) Close() { server.Close(s.conn) }

// Snapshot takes a snapshot, in place of any earlier one.
func (s *Session) Snapshot(ctx context.Context) (mvcc.Snapshot, error) {
	if err := server.Exec(ctx, s.conn, "ROLLBACK", "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"); err != nil {
		return mvcc.Snapshot{}, err
	}
	return mvcc.Current(ctx, s.conn)
}

// Catalog calls fn under the snapshot. It must not be used once a table has been read.
func (s *Session) Catalog(ctx context.Context, work *watchdog.Work, fn func(*pgx.Conn) error) error {
	defer s.db.Watch(ctx, s.conn.PgConn().PID(), "read the catalog", work)()
	return fn(s.conn)
}

// Sums deals a table, as the snapshot describes it, into n buckets.
func (s *Session) Sums(ctx context.Context, t *schema.Table, n int, work *watchdog.Work) ([]uint64, error) {
	tally := NewTally(t, n)
	return tally.Sums, s.scan(ctx, t, &tally.Scan, work, func(query querier) error { return tally.step(ctx, s.conn, query) })
}

// items yields the rows in some buckets.
func (s *Session) items(ctx context.Context, t *schema.Table, set Set, yield func(verify.Item) error, work *watchdog.Work) error {
	var scan Scan
	return s.scan(ctx, t, &scan, work, func(query querier) error {
		from, end, err := scan.slice(ctx, s.conn, t, slicePages)
		if scan.next = end; err != nil {
			return err
		}
		// One more than anyone keeps, so that the server does not go on in vain.
		sql := fmt.Sprintf("SELECT %s, %s %s AND %s LIMIT %d", keyText(t), Row(t), from, In(t, set), verify.MaxItems+1)
		return query(sql, func(row [][]byte) error {
			return yield(verify.Item{Key: strings.ToValidUTF8(string(row[0]), "?"), Hash: wrapped(row[1])})
		})
	})
}

// scan calls step for each slice, within a savepoint whose end releases the lock.
func (s *Session) scan(ctx context.Context, t *schema.Table, scan *Scan, work *watchdog.Work, step func(querier) error) error {
	defer s.db.Watch(ctx, s.conn.PgConn().PID(), "hash "+t.String(), work)()
	for !scan.Done() {
		err := s.lock(ctx, t)
		if err == nil {
			err = step(func(sql string, fn func([][]byte) error) error { return s.query(ctx, t, sql, fn) })
		}
		if Undefined(err) {
			err = fmt.Errorf("%s %w", t.Name, ErrChanged)
		}
		if undone := server.Exec(ctx, s.conn, "ROLLBACK TO slice", "RELEASE slice"); err != nil || undone != nil {
			return errors.Join(err, undone)
		}
		work.Advance(1)
	}
	return nil
}

// lock fails if the snapshot's rows are gone: TRUNCATE and ALTER TABLE do not respect snapshots.
func (s *Session) lock(ctx context.Context, t *schema.Table) error {
	numbers := t.Each(func(_ int, c schema.Column) string { return strconv.Itoa(int(c.Number)) })
	results, err := s.conn.PgConn().Exec(ctx, fmt.Sprintf(`SAVEPOINT slice; %s; %s;
		SELECT pg_relation_filenode(%s) = %d AND NOT EXISTS (
		  SELECT FROM unnest('{%s}'::int2[]) n WHERE has_column_privilege(%d::oid, n, 'SELECT') IS NULL)`,
		Planner, t.Lock(), server.Literal(t.SQL()), t.File, numbers, t.OID)).ReadAll()
	if err == nil && string(results[len(results)-1].Rows[0][0]) != "t" {
		return fmt.Errorf("%s %w", t.Name, ErrChanged)
	}
	return err
}

func (s *Session) query(ctx context.Context, t *schema.Table, sql string, fn func([][]byte) error) error {
	if role, ok := s.planners[t.OID]; ok {
		if err := server.Exec(ctx, s.conn, fmt.Sprintf("SELECT pg_temp.plan_as_%d(%s)", role, server.Literal(sql))); err != nil {
			return err
		}
		sql = "FETCH ALL FROM planned"
	}
	return each(ctx, s.conn, sql, fn)
}
