package apply

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/owner"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/watchdog"
)

// gathered is the changes that wait to be sent to one table.
type gathered interface {
	// add takes rows whose values are valid only during the call.
	add(kind change.Kind, old, row []change.Value, a *arena) error
	statements(t *table) []statement
	reset()
}

// table is one of the standby's.
type table struct {
	*schema.Table
	rows             gathered
	touched, cleared bool
	known            map[variant]statement
	// transaction is the last one to touch the table, counting from 1, and crampedIn
	// the last in which its updates were seen to find no room in their pages.
	transaction uint64
	crampedIn   atomic.Uint64
}

func newTable(t *schema.Table) *table {
	var rows gathered = &keyed{key: t.Key}
	if len(t.Key) == 0 || t.Deferred {
		rows = &keyless{}
	}
	return &table{Table: t, rows: rows, known: map[variant]statement{}}
}

func readTables(ctx context.Context, db *server.DB, work *watchdog.Work) (tables []*schema.Table, err error) {
	err = db.Do(ctx, "read the standby's tables", work, func(conn *pgx.Conn) error {
		tables, err = admitTables(ctx, conn)
		return err
	})
	return tables, err
}

// admitTables reads the tables, and prepares to act for their owners.
func admitTables(ctx context.Context, conn *pgx.Conn) ([]*schema.Table, error) {
	tables, err := schema.ReadTablesAndViews(ctx, conn)
	if err != nil {
		return nil, err
	}
	return tables, owner.Admit(ctx, conn, schema.Owners(tables))
}

// statements returns what brings the table up to date, and forgets it.
func (t *table) statements(unchecked bool) []statement {
	all := t.rows.statements(t)
	if t.cleared {
		all = slices.Insert(all, 0, t.byOwner("truncate", clearSQL(t.Table)))
	}
	t.rows.reset()
	t.touched, t.cleared = false, false
	if t.Mute != "" && slices.ContainsFunc(all, func(s statement) bool { return s.owner != 0 }) {
		all = slices.Concat([]statement{t.byOwner("prepare", t.Mute)}, all, []statement{t.byOwner("restore", t.Unmute)})
	}
	if (unchecked || t.View) && t.Uncheck != "" {
		all = slices.Concat([]statement{{task: "prepare " + t.String(), sql: t.Uncheck, rows: 1}}, all,
			[]statement{{task: "restore " + t.String(), sql: t.Recheck, rows: 1}})
	}
	return all
}

func (t *table) byOwner(verb, sql string) statement {
	return statement{task: verb + " " + t.String(), sql: sql, owner: t.Owner, rows: anyRows}
}

// statement returns none if there are no rows.
func (t *table) statement(how method, r *rows) []statement {
	if r.count() == 0 {
		return nil
	}
	v := variant{how, r.kept}
	s, ok := t.known[v]
	if !ok {
		s = v.statement(t.Table)
		t.known[v] = s
	}
	s.arrays, s.rows = r.arrays, int64(r.count())
	return []statement{s}
}
