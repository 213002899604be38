package digest

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/watchdog"
)

// sequencesAtOnce bounds the locks that one query takes.
const sequencesAtOnce = 100

// One that cycles is neither ahead nor behind.
const sequencesQuery = `
	SELECT n.nspname, c.relname, s.seqincrement < 0 FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid
	JOIN pg_namespace n ON n.oid = c.relnamespace WHERE NOT s.seqcycle AND c.relpersistence = 'p' AND ` + schema.UserRelation

// Counters says how far each sequence has come, as a number that only rises as it is used.
type Counters map[schema.Name]uint64

// ReadCounters reads the sequences as they are now, which no snapshot can hold still.
func ReadCounters(ctx context.Context, db *server.DB, work *watchdog.Work) (Counters, error) {
	type sequence struct {
		Schema, Name string
		Falls        bool
	}
	type value struct {
		Index  int
		Last   int64
		Called bool
	}
	counters := Counters{}
	return counters, db.Do(ctx, "read the sequences", work, func(conn *pgx.Conn) error {
		all, err := server.Rows[sequence](ctx, conn, sequencesQuery)
		for some := range slices.Chunk(all, sequencesAtOnce) {
			selects := make([]string, len(some))
			for i, s := range some {
				selects[i] = fmt.Sprintf("SELECT %d, last_value, is_called FROM %s", i, server.Ident(s.Schema, s.Name))
			}
			values, err := server.Rows[value](ctx, conn, strings.Join(selects, " UNION ALL "), pgx.QueryExecModeExec)
			if err != nil {
				return err
			}
			for _, v := range values {
				s := some[v.Index]
				counters[schema.Name{Schema: s.Schema, Table: s.Name}] = counter(v.Last, v.Called, s.Falls)
			}
		}
		return err
	})
}

func counter(last int64, called, falls bool) uint64 {
	n := uint64(last) ^ 1<<63
	if falls {
		n = math.MaxUint64 - n
	}
	if !called && n > 0 {
		n--
	}
	return n
}

// Lower brings each counter down to what an earlier reading had, if that is less.
func (c Counters) Lower(earlier Counters) {
	for name, n := range c {
		c[name] = min(n, earlier[name])
	}
}
