package digest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/replication/verify"
	"github.com/replagent/replagent/watchdog"
)

// The subjects that are no table. A table's name has a dot.
const (
	schemaSubject    = "schema"
	sequencesSubject = "sequences"
)

// View implements verify.View.
type View struct {
	session  *Session
	position stream.Position
	subjects []verify.Subject
	tables   map[string]*schema.Table
	// listed has the items of the other subjects, and of the tables whose rows are not replicated: none.
	listed    map[string][]verify.Item
	sequences []string
}

// View describes the database as the session's snapshot, which is at a
// position, sees it. The view then owns the session.
func (s *Session) View(ctx context.Context, at stream.Position, filter schema.Filter, work *watchdog.Work) (*View, error) {
	v := &View{session: s, position: at, tables: map[string]*schema.Table{}, listed: map[string][]verify.Item{}}
	return v, s.Catalog(ctx, work, func(conn *pgx.Conn) error {
		described, err := schema.Read(ctx, s.db, conn, filter)
		if err != nil {
			return err
		}
		v.sequences = described.Sequences
		return server.Briefly(ctx, conn, func() error {
			if err := v.listTables(ctx, conn, described.Tables); err != nil {
				return err
			}
			v.listSchema(described)
			return v.listHollow(ctx, conn, described)
		})
	})
}

// listTables puts first those that are the likeliest to be filled anew meanwhile: views, and then the small ones.
func (v *View) listTables(ctx context.Context, conn *pgx.Conn, tables []*schema.Table) error {
	rows, err := Estimate(ctx, conn, tables)
	if err != nil {
		return err
	}
	for i, t := range tables {
		v.tables[display(t.Name)] = t
		v.subjects = append(v.subjects, verify.Subject{Name: display(t.Name), Items: rows[i], Optional: t.Prefilled()})
	}
	rank := func(s verify.Subject) int64 {
		if v.tables[s.Name].View {
			return -1
		}
		return s.Items
	}
	slices.SortStableFunc(v.subjects, func(a, b verify.Subject) int { return cmp.Compare(rank(a), rank(b)) })
	return nil
}

func (v *View) list(subject verify.Subject, items []verify.Item) {
	subject.Items = int64(len(items))
	v.subjects, v.listed[subject.Name] = append(v.subjects, subject), items
}

func (v *View) listSchema(s *schema.Schema) {
	var items []verify.Item
	for _, d := range Definitions(s) {
		items = append(items, verify.Item{Key: strings.ToValidUTF8(d.String(), "?"), Hash: d.Hash})
	}
	v.list(verify.Subject{Name: schemaSubject}, items)
}

// listHollow adds the tables that a standby has, empty, only because others are built on them, and the views with no rows.
func (v *View) listHollow(ctx context.Context, conn *pgx.Conn, s *schema.Schema) error {
	made := map[uint32]bool{}
	for _, o := range s.Objects {
		made[o.OID] = made[o.OID] || o.Kind == "TABLE" || o.Kind == "MATERIALIZED VIEW"
	}
	tables, err := schema.ReadTablesAndViews(ctx, conn)
	for _, t := range tables {
		name := display(t.Name)
		if !made[t.OID] || t.Unlogged || v.tables[name] != nil {
			continue
		}
		if v.list(verify.Subject{Name: name, Optional: t.View}, nil); t.View && (t.Sealed || !t.Unfilled) {
			delete(v.listed, name) // each side has its own rows
		}
	}
	return err
}

// AddSequences adds the subject of the sequences.
func (v *View) AddSequences(counters Counters) {
	slices.Sort(v.sequences)
	var items []verify.Item
	for name, n := range counters {
		if _, replicated := slices.BinarySearch(v.sequences, name.SQL()); replicated {
			items = append(items, verify.Item{Key: display(name), Hash: n})
		}
	}
	v.list(verify.Subject{Name: sequencesSubject, Counters: true}, items)
}

// display quotes what would make a name ambiguous or unprintable.
func display(name schema.Name) string {
	parts := []string{name.Schema, name.Table}
	for i, part := range parts {
		if strings.ContainsAny(part, `."`) || !utf8.ValidString(part) {
			parts[i] = strconv.Quote(part)
		}
	}
	return strings.Join(parts, ".")
}

// Position returns the position that the snapshot equals.
func (v *View) Position() stream.Position { return v.position }

// Subjects lists the tables, the schema and the sequences.
func (v *View) Subjects(context.Context) ([]verify.Subject, error) { return v.subjects, nil }

func bucketOfKey(key string, n int) int { return int(xxh3.HashString(key) % uint64(n)) }

// Sums deals a subject into n buckets.
func (v *View) Sums(ctx context.Context, subject string, n int, work *watchdog.Work) ([]uint64, error) {
	if t := v.tables[subject]; t != nil {
		sums, err := v.session.Sums(ctx, t, n, work)
		if t.View && errors.Is(err, ErrChanged) {
			return nil, nil // one that is refreshed often must not fail every comparison
		}
		return sums, err
	}
	items, ok := v.listed[subject]
	if !ok {
		return nil, nil
	}
	sums := make([]uint64, n)
	for _, item := range items {
		sums[bucketOfKey(item.Key, n)] += xxh3.HashStringSeed(item.Key, item.Hash)
	}
	return sums, nil
}

// Items yields the items in some of a subject's n buckets.
func (v *View) Items(ctx context.Context, subject string, n int, buckets []int, yield func(verify.Item) error, work *watchdog.Work) error {
	if t := v.tables[subject]; t != nil {
		return v.session.items(ctx, t, NewSet(n, buckets...), yield, work)
	}
	for _, item := range v.listed[subject] {
		if !slices.Contains(buckets, bucketOfKey(item.Key, n)) {
			continue
		}
		if err := yield(item); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the snapshot.
func (v *View) Close() error {
	v.session.Close()
	return nil
}
