package apply

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

// Alter applies what is gathered, and then calls fn in the same transaction. It may change the schema.
func (a *Applier) Alter(ctx context.Context, fn func(*pgx.Conn) error) error {
	a.altered = true
	return a.session.lend(ctx, a.statements(), fn)
}

// Clear empties those of some tables that the standby has.
func (a *Applier) Clear(ctx context.Context, names []schema.Name) error {
	for _, name := range names {
		if err := a.reread(ctx); err != nil {
			return err
		}
		if t := a.tables[name]; t != nil {
			a.touch(t)
			t.rows.reset()
			t.cleared = true
		}
	}
	return nil
}

// reread reads the tables again if they may have changed.
func (a *Applier) reread(ctx context.Context) error {
	if !a.altered {
		return nil
	}
	a.altered = false
	clear(a.tables)
	clear(a.bound)
	return a.session.lend(ctx, nil, func(conn *pgx.Conn) error {
		tables, err := admitTables(ctx, conn)
		for _, t := range tables {
			a.tables[t.Name] = newTable(t)
		}
		return err
	})
}

// lend runs statements, and then fn with the planner set free.
func (s *session) lend(ctx context.Context, statements []statement, fn func(*pgx.Conn) error) error {
	if err := s.wait(); err != nil {
		return err
	}
	if len(statements) > 0 || !s.begun {
		if err := s.run(ctx, statements); err != nil {
			return err
		}
	}
	defer s.db.Watch(ctx, s.conn.PgConn().PID(), "change the schema", s.work)()
	if err := server.Exec(ctx, s.conn, "SET LOCAL enable_seqscan = on", "SET LOCAL enable_hashjoin = on", "SET LOCAL enable_mergejoin = on"); err != nil {
		return err
	}
	if err := fn(s.conn); err != nil {
		return fmt.Errorf("change the schema: %w", err)
	}
	return server.Exec(ctx, s.conn, "RESET ALL")
}
