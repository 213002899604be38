package standby

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/capture"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/postgres/transfer"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/watchdog"
)

// Begin records that a copy has begun. Unless that is a resync, what the database holds
// goes when the new schema has arrived, and has been set aside by then if it may be the only copy.
func (t *Target) Begin(ctx context.Context, plan copy.Plan, why copy.Reason, work *watchdog.Work) error {
	t.Close()
	meta, err := transfer.ReadMeta(plan)
	if err != nil {
		return err
	}
	var (
		before  *state
		holding replication.Holding
	)
	if err := t.db.Do(ctx, "compare with the primary", work, func(conn *pgx.Conn) (err error) {
		if before, holding, err = inspect(ctx, conn); err != nil {
			return err
		}
		return t.matches(ctx, conn, meta.Primary)
	}); err != nil {
		return err
	}
	if holding.Contents == replication.Foreign && why != copy.ReasonOverwrite {
		return fmt.Errorf("the database is no longer empty: %s", holding.Detail)
	}
	resync, keep := approach(why, before, holding)
	// The fence comes first, or a write could land after the dump and be lost.
	if err := t.db.Do(ctx, "make the database read-only", work, func(conn *pgx.Conn) error { return t.fence(ctx, conn, before != nil) }); err != nil {
		return err
	}
	if keep {
		if before != nil && before.resync != nil {
			why = before.resync.Reason
		}
		if err := t.aside.dump(ctx, t.db, why, t.opts.Logger, work); err != nil {
			return fmt.Errorf("set the database aside: %w", err)
		}
	}
	return t.db.Do(ctx, "record the copy's plan", work, func(conn *pgx.Conn) error {
		return t.record(ctx, conn, plan, resync, before == nil, keep || (before != nil && before.copying && before.thorough))
	})
}

func (t *Target) record(ctx context.Context, conn *pgx.Conn, plan copy.Plan, resync *resync, first, thorough bool) (err error) {
	begin := []string{"BEGIN"}
	if first {
		// It may have been a primary, whose slot would pin WAL for ever.
		if err := capture.Detach(ctx, conn, capture.Options{Logger: t.opts.Logger}); err != nil {
			return err
		}
		begin = append(begin, "DROP SCHEMA IF EXISTS "+server.Name+" CASCADE", install)
	}
	if err := server.Exec(ctx, conn, begin...); err != nil {
		return err
	}
	if err := storePlan(ctx, conn, plan, thorough); err != nil {
		return err
	}
	if err := resync.store(ctx, conn); err != nil {
		return err
	}
	if err := server.ExecEach(ctx, conn, dropStages); err != nil {
		return err
	}
	if err := server.Exec(ctx, conn, durably); err != nil {
		return err
	}
	t.renew, t.loading = false, nil
	t.history.Keep(plan.Start)
	t.state, err = readState(ctx, conn)
	return err
}

// matches fails if the standby could not hold the primary's database.
func (t *Target) matches(ctx context.Context, conn *pgx.Conn, primary transfer.Primary) error {
	if t.db.Version() < primary.Version {
		return fmt.Errorf("%w: the primary runs PostgreSQL %d and this server %d: copy to version %[2]d or later",
			replication.ErrFatal, primary.Version, t.db.Version())
	}
	var encoding, locale string
	if err := conn.QueryRow(ctx, transfer.LocaleQuery).Scan(&encoding, &locale); err != nil {
		return err
	}
	if encoding != primary.Encoding {
		return fmt.Errorf("%w: the primary's encoding is %s and this database's %s: use one made with CREATE DATABASE %s ENCODING %s TEMPLATE template0",
			replication.ErrFatal, primary.Encoding, encoding, server.Ident(t.db.Database()), server.Literal(primary.Encoding))
	}
	if locale != primary.Locale {
		t.opts.Logger.Warn("text sorts differently here than on the primary", "locale", locale, "primary_locale", primary.Locale)
	}
	missing, err := server.Column[string](ctx, conn,
		`SELECT e FROM unnest($1::text[]) e WHERE e NOT IN (SELECT name FROM pg_available_extensions)`, primary.Extensions)
	if err == nil && len(missing) > 0 {
		return fmt.Errorf("this server lacks the extension %s, which the primary uses: install its package here", strings.Join(missing, ", "))
	}
	return err
}
