package standby

import (
	"context"
	"errors"
	"slices"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/mvcc"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/transfer"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// seen decides which changes the copy of each table already has.
type seen struct {
	tables map[schema.Name]*seenTable
	// views has the materialized views among them, by the primary's OID, which a rename does not change.
	views  map[uint32]*seenTable
	newest mvcc.Snapshot
}

type seenTable struct {
	snapshot mvcc.Snapshot
	// truncations counts those still to be replayed.
	truncations int
	// refilled is set for a view that is refreshed at any time before the copy's end, even after a schema change.
	refilled bool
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
	all := &seen{tables: map[schema.Name]*seenTable{}, views: map[uint32]*seenTable{}}
	for i, t := range s.Tables {
		all.tables[t.Name] = &seenTable{snapshot: snapshots[i]}
		if t.View {
			all.views[t.OID] = all.tables[t.Name]
		}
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
		case change.Refresh:
			oid, err := ddl.Fills(record)
			if view := s.views[oid]; view != nil && !view.snapshot.Sees(record.XID) {
				view.refilled = true
			}
			return err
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
		return false // its rows follow, or else the view is refreshed at the end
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
