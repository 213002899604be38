package standby

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/apply"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/restore"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

const mendIndexesQuery = `
	SELECT 'DROP INDEX ' || c.oid::regclass FROM pg_class c WHERE c.relkind = 'i' AND c.relname ~ '^` + mendIndex + `\d+$'`

// Finish builds the indexes, brings every table from its own snapshot to end,
// and then makes what needs the tables to agree with each other.
func (t *Target) Finish(ctx context.Context, history stream.History, end stream.Position, work *watchdog.Work) (stream.Position, error) {
	err := t.finish(ctx, history, end, work)
	if _, drifted := errors.AsType[*schema.DriftError](err); drifted {
		err = fmt.Errorf("%w: %w", copy.ErrStalePlan, err)
	} else if t.state.resync != nil && apply.Permanent(err) {
		err = t.giveUpResync(ctx, err, work)
	}
	return t.state.position, err
}

func (t *Target) finish(ctx context.Context, history stream.History, end stream.Position, work *watchdog.Work) error {
	l, err := t.load(ctx, work)
	if err != nil {
		return err
	}
	var seen *seen
	if err := t.db.Do(ctx, "read the copy's cursor", work, func(conn *pgx.Conn) error {
		cursor, err := readCursor(ctx, conn)
		if err != nil {
			return err
		}
		if seen, err = newSeen(cursor, l.schema); err != nil {
			return err
		}
		return server.ExecEach(ctx, conn, mendIndexesQuery)
	}); err != nil {
		return err
	}
	if end, err = seen.foresee(ctx, history, t.state.position, end, work); err != nil {
		return err
	}
	if err := t.swapAll(ctx, l, work); err != nil {
		return err
	}
	copied, err := t.settleViews(ctx, l, seen, work)
	if err != nil {
		return err
	}
	restorer := restore.Restorer{DB: t.db, Schema: l.schema, Work: work, Logger: t.opts.Logger}
	if err := restorer.Indexes(ctx); err != nil {
		return err
	}
	if err := t.catchUp(ctx, history, end, seen, work); err != nil {
		return fmt.Errorf("replay the changes made during the copy: %w", err)
	}
	if err := restorer.Complete(ctx, copied); err != nil {
		return err
	}
	if err := t.db.Do(ctx, "record that the copy is finished", work, func(conn *pgx.Conn) error {
		if err := ddl.Mirror(ctx, conn); err != nil {
			return err
		}
		if err := server.ExecEach(ctx, conn, dropStages); err != nil { // of the views that could not be written
			return err
		}
		return server.Exec(ctx, conn, "BEGIN", "TRUNCATE "+copyTables, "UPDATE "+stateTable+" SET copying = false", durably)
	}); err != nil {
		return err
	}
	t.state.copying, t.state.resync, t.loading, t.basis = false, nil, nil, basis{}
	history.Keep(t.state.position)
	return nil
}

// settleViews returns the views that get the primary's rows. One that was refreshed after its snapshot
// may have been read in part, or ahead of its time, so it is left unreadable until its rows are replayed.
func (t *Target) settleViews(ctx context.Context, l *loading, seen *seen, work *watchdog.Work) (copied []schema.Name, err error) {
	for _, view := range l.staging.here {
		if !view.View || view.Sealed {
			continue
		}
		if copied = append(copied, view.Name); !seen.tables[view.Name].refilled {
			continue
		}
		if err := t.db.Do(ctx, "empty "+view.String(), work, func(conn *pgx.Conn) error {
			return server.Exec(ctx, conn, "REFRESH MATERIALIZED VIEW "+view.SQL()+" WITH NO DATA")
		}); err != nil {
			return nil, err
		}
	}
	return copied, nil
}

func (t *Target) catchUp(ctx context.Context, history stream.History, end stream.Position, seen *seen, work *watchdog.Work) error {
	if t.state.position.Offset >= end.Offset {
		return nil
	}
	return t.replayOnce(ctx, history, func(stream.Position) {}, work, func(r *replayer) {
		r.keep, r.last, r.applier.Unchecked = seen.keep, end.Offset, true
	})
}
