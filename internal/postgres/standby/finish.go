package standby

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/apply"
	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/mvcc"
	"github.com/replagent/replagent/internal/postgres/restore"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/postgres/transfer"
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
	restorer := restore.Restorer{DB: t.db, Schema: l.schema, Work: work, Logger: t.opts.Logger}
	if err := restorer.Indexes(ctx); err != nil {
		return err
	}
	if err := t.catchUp(ctx, history, end, seen, work); err != nil {
		return fmt.Errorf("replay the changes made during the copy: %w", err)
	}
	if err := restorer.Complete(ctx); err != nil {
		return err
	}
	if err := t.db.Do(ctx, "record that the copy is finished", work, func(conn *pgx.Conn) error {
		if l.schema.Followed {
			if err := ddl.Mirror(ctx, conn); err != nil {
				return err
			}
		}
		return server.Exec(ctx, conn, "BEGIN", "TRUNCATE "+copyTables, "UPDATE "+stateTable+" SET copying = false", durably)
	}); err != nil {
		return err
	}
	t.state.copying, t.state.resync, t.loading, t.basis = false, nil, nil, basis{}
	history.Keep(t.state.position)
	return nil
}

func (t *Target) catchUp(ctx context.Context, history stream.History, end stream.Position, seen *seen, work *watchdog.Work) error {
	if t.state.position.Offset >= end.Offset {
		return nil
	}
	transactions, err := history.Open(t.state.position)
	if err != nil {
		return err
	}
	defer transactions.Close()
	r, err := t.openReplayer(ctx, work)
	if err != nil {
		return err
	}
	defer r.close()
	r.keep, r.last, r.applier.Unchecked = seen.keep, end.Offset, true
	return r.replay(ctx, transactions, func(stream.Position) {})
}

// seen decides which changes the copy of each table already has.
type seen struct {
	tables map[schema.Name]*seenTable
	newest mvcc.Snapshot
}

type seenTable struct {
	snapshot mvcc.Snapshot
	// truncations counts those still to be replayed.
	truncations int
}

func newSeen(cursor copy.Cursor, s *schema.Schema) (*seen, error) {
	meta, err := transfer.ReadMeta(cursor.Plan)
	if err != nil {
		return nil, err
	}
	snapshots, err := meta.Snapshots(cursor)
	if err != nil || len(snapshots) != len(s.Tables) {
		return nil, errors.Join(copy.ErrStalePlan, err)
	}
	all := &seen{tables: map[schema.Name]*seenTable{}}
	for i, t := range s.Tables {
		all.tables[t.Name] = &seenTable{snapshot: snapshots[i]}
		if all.newest.Before(snapshots[i]) {
			all.newest = snapshots[i]
		}
	}
	return all, nil
}

// foresee returns where the copy's replay ends, and counts the truncations up to there.
// That is before the first schema change, which the finished replica then applies like any other.
func (s *seen) foresee(ctx context.Context, history stream.History, from, end stream.Position, work *watchdog.Work) (stream.Position, error) {
	var lastSeen stream.Position // before the last journal transaction that has anything a table's copy saw
	upTo := end
	err := change.Scan(ctx, history, from, end, func(record *change.Record, before stream.Position, _ uint64) error {
		switch work.Advance(1); record.Kind {
		case change.Drift:
			return &schema.DriftError{What: record.Drift}
		case change.Lost:
			return &schema.DriftError{What: string(record.Body)}
		case change.Command:
			if upTo == end {
				upTo = before
			}
		case change.Begin:
			if !s.newest.IsZero() && s.newest.Sees(record.XID) {
				lastSeen = before
			}
		}
		return nil
	})
	if err != nil {
		return end, err
	}
	if !lastSeen.IsZero() && lastSeen.Offset >= upTo.Offset {
		return end, &schema.DriftError{What: "it did so just as the copy's snapshot was taken"}
	}
	return upTo, change.Scan(ctx, history, from, upTo, func(record *change.Record, _ stream.Position, _ uint64) error {
		work.Advance(1)
		for _, relation := range record.Truncated {
			if t := s.tables[schema.NameOf(relation)]; t != nil && !t.snapshot.Sees(record.XID) {
				t.truncations++
			}
		}
		return nil
	})
}

// keep reports whether a record must be replayed, and takes out of a Truncate
// the tables for which it must not.
func (s *seen) keep(record *change.Record) bool {
	if record.Kind == change.Refresh {
		return false // every view is filled afterwards
	}
	if record.Relation != nil {
		t := s.tables[schema.NameOf(record.Relation)]
		return t == nil || (t.truncations == 0 && !t.snapshot.Sees(record.XID))
	}
	record.Truncated = slices.DeleteFunc(record.Truncated, func(relation *change.Relation) bool {
		t := s.tables[schema.NameOf(relation)]
		if t == nil || t.snapshot.Sees(record.XID) {
			return t != nil
		}
		t.truncations--
		return false
	})
	return true
}
