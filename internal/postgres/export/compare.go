package export

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/digest"
	"github.com/replagent/replagent/internal/postgres/mvcc"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/postgres/transfer"
)

const (
	// reportPeriod is the least time between two marks of a comparison, each of which holds all of it.
	reportPeriod = 500 * time.Millisecond
	// sieveRows is about how many rows a slice goes through to find those of stale buckets.
	sieveRows = 1 << 21
)

// resync is what a running copy remembers of its basis.
type resync struct {
	basis      decoded[transfer.Basis]
	comparison decoded[transfer.Comparison]

	// The tally of the table under way outlives the link, since a huge table may take longer than one lasts.
	mu       sync.Mutex
	table    int
	tally    *digest.Tally
	snapshot mvcc.Snapshot
	file     uint32
}

// decoded spares each of many ranges from decoding the same thing.
type decoded[T any] struct {
	mu    sync.Mutex
	data  []byte
	value *T
}

func (d *decoded[T]) get(data []byte, read func([]byte) (*T, error)) (*T, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.value == nil || !bytes.Equal(d.data, data) {
		value, err := read(data)
		if err != nil {
			return nil, err
		}
		d.data, d.value = data, value
	}
	return d.value, nil
}

// compare finds the buckets in which the tables of the basis differ.
func (j job) compare(ctx context.Context, req copy.Request) error {
	basis, err := j.copy.resync.basis.get(req.Basis, transfer.ReadBasis)
	if err != nil {
		return err
	}
	found, err := transfer.ReadComparison(req.Cursor.Parts[req.Part].Mark)
	if err != nil {
		return err
	}
	report := func(done bool) error {
		mark, err := codec.Marshal(found)
		if err != nil {
			return err
		}
		return j.send(nil, copy.Progress{Mark: mark, Done: done})
	}
	reported := time.Now()
	for i, t := range j.schema.Tables {
		kept := basis.Tables[t.Name]
		if _, done := found.Tables[i]; done || len(kept.Sums) == 0 || kept.Scheme != digest.Scheme(t) {
			continue
		}
		sums, snapshot, err := j.tally(ctx, i, len(kept.Sums))
		if err != nil {
			return err
		}
		if found.Add(i, digest.Differing(sums, kept.Sums), snapshot); time.Since(reported) < reportPeriod {
			continue
		}
		if err := report(false); err != nil {
			return err
		}
		reported = time.Now()
	}
	return report(true)
}

// tally sums a table under one snapshot, and starts again if that is lost or the rows move.
func (j job) tally(ctx context.Context, table, buckets int) ([]uint64, mvcc.Snapshot, error) {
	r, t := &j.copy.resync, j.schema.Tables[table]
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tally == nil || r.table != table || len(r.tally.Sums) != buckets {
		r.table, r.tally, r.snapshot = table, digest.NewTally(t, buckets), mvcc.Snapshot{}
	}
	for !r.tally.Done() {
		if err := j.slice(ctx, t, r.snapshot, func(conn *pgx.Conn, snapshot mvcc.Snapshot, file uint32) error {
			if !snapshot.Equal(r.snapshot) || file != r.file {
				r.tally, r.snapshot, r.file = digest.NewTally(t, buckets), snapshot, file
			}
			if err := server.Exec(ctx, conn, digest.Planner); err != nil {
				return err
			}
			return r.tally.Step(ctx, conn)
		}); err != nil {
			return nil, mvcc.Snapshot{}, err
		}
	}
	return r.tally.Sums, r.snapshot, nil
}

// sieve is what a range needs to send only the rows of stale buckets.
type sieve struct {
	stale digest.Set
	// compared is the snapshot under which the other buckets were equal.
	compared mvcc.Snapshot
}

// sieveOf returns nil for a table that must be sent whole.
func (j job) sieveOf(req copy.Request, table int) (*sieve, error) {
	basis, err := j.copy.resync.basis.get(req.Basis, transfer.ReadBasis)
	if err != nil {
		return nil, err
	}
	found, err := j.copy.resync.comparison.get(req.Cursor.Parts[j.copy.meta.ComparePart()].Mark, transfer.ReadComparison)
	if err != nil {
		return nil, err
	}
	_, kept := basis.Tables[j.schema.Tables[table].Name]
	if stale, compared := found.Tables[table]; kept && compared {
		return &sieve{stale.Set, found.Snapshots[stale.Snapshot]}, nil
	}
	return nil, nil
}

// limit returns how many rows a slice may ask for.
func (s *sieve) limit() int {
	return max(1, int(sieveRows*int64(s.stale.Len())/int64(s.stale.Buckets)))
}
