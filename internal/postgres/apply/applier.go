package apply

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/owner"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/watchdog"
)

// gatherBytes is how much is gathered before it is sent, counting what holds each value.
const gatherBytes = 8 << 20

// ErrMismatch means that the standby's rows are not what the stream expects.
var ErrMismatch = errors.New("the standby's rows differ from the primary's")

// Applier applies changes in one session. After an error it can only be closed.
type Applier struct {
	// Unchecked holds off, where it can, the CHECK constraints that may no longer
	// pass for a row that the primary accepted. That costs a catalog write each time.
	Unchecked bool

	session *session
	tables  map[schema.Name]*table
	bound   map[*change.Relation]binding

	// altered is set while tables and bound may be out of date.
	altered bool

	commits uint64
	// touched has changes that wait.
	touched   []*table
	sequences map[string]change.Sequence
	arena     arena
	row, old  []change.Value
}

// binding says where a relation's rows have each column of its table.
type binding struct {
	*table
	at []int
}

// Open connects, and reads the standby's tables. Path is the application's search path.
func Open(ctx context.Context, db *server.DB, path string, work *watchdog.Work) (_ *Applier, err error) {
	s, err := connect(ctx, db, owner.Path(path), work)
	if err != nil {
		return nil, err
	}
	a := &Applier{
		session: s, tables: map[schema.Name]*table{}, bound: map[*change.Relation]binding{}, sequences: map[string]change.Sequence{},
	}
	tables, err := readTables(ctx, db, work)
	if err != nil {
		a.Close()
		return nil, err
	}
	for _, t := range tables {
		a.tables[t.Name] = newTable(t)
	}
	return a, nil
}

// Close abandons what is not committed.
func (a *Applier) Close() { a.session.close() }

// Add takes one record. It fails with a *schema.DriftError at one that does not
// fit the standby's schema.
func (a *Applier) Add(ctx context.Context, record *change.Record) error {
	switch record.Kind {
	case change.Insert, change.Update, change.Delete:
		b, err := a.bind(ctx, record.Relation)
		if err != nil || b.Sealed {
			return err
		}
		a.old, a.row = pick(a.old, record.Old, b.at), pick(a.row, record.New, b.at)
		if err := b.rows.add(record.Kind, a.old, a.row, &a.arena); err != nil {
			return fmt.Errorf("change %s: %w", b.Name, err)
		}
	case change.Truncate:
		for _, relation := range record.Truncated {
			b, err := a.bind(ctx, relation)
			if err != nil {
				return err
			}
			b.rows.reset()
			b.cleared = true
		}
	case change.Sequences:
		for _, s := range record.Sequences {
			a.sequences[s.Name] = s
		}
	case change.Drift:
		return &schema.DriftError{What: record.Drift}
	}
	if a.arena.size < gatherBytes {
		return nil
	}
	return a.session.start(ctx, a.statements())
}

func (a *Applier) bind(ctx context.Context, relation *change.Relation) (b binding, err error) {
	if err := a.reread(ctx); err != nil {
		return b, err
	}
	b, ok := a.bound[relation]
	if !ok {
		if b.table = a.tables[schema.NameOf(relation)]; b.table == nil {
			return b, schema.UnknownTable(relation)
		}
		if b.at, err = b.Match(relation); err != nil {
			return b, err
		}
		a.bound[relation] = b
	}
	// The rows of a view that cannot be written are passed over: it has been refreshed.
	if !b.Sealed {
		a.touch(b.table)
	}
	return b, nil
}

func (a *Applier) touch(t *table) {
	if !t.touched {
		t.touched, t.transaction, a.touched = true, a.commits+1, append(a.touched, t)
	}
}

// pick puts a row of the stream in the order of the table's columns.
func pick(into, row []change.Value, at []int) []change.Value {
	into = into[:0]
	if row != nil {
		for _, i := range at {
			into = append(into, row[i])
		}
	}
	return into
}

// statements turns all that is gathered into statements, which own their data.
func (a *Applier) statements() (all []statement) {
	for _, t := range a.touched {
		all = append(all, t.statements(a.Unchecked)...)
	}
	a.touched = a.touched[:0]
	a.arena.reset()
	if len(a.sequences) == 0 {
		return all
	}
	arrays := make([]codec.TextArray, 3)
	for _, s := range a.sequences {
		arrays[0].Add([]byte(s.Name))
		arrays[1].Add(strconv.AppendInt(nil, s.Value, 10))
		arrays[2].Add(strconv.AppendBool(nil, s.Called))
	}
	clear(a.sequences)
	return append(all, statement{
		task: "set the sequences", arrays: arrays, rows: anyRows,
		// They are read apart from the stream, and again after each schema change that they may be ahead of.
		// One of an extension that the role may not write goes with a table that had to be left out.
		sql: `SELECT setval(seqrelid, value::int8, called::bool) FROM unnest($1::text[], $2::text[], $3::text[]) s (name, value, called),
			LATERAL (SELECT seqrelid FROM pg_sequence WHERE seqrelid = to_regclass(name) AND value::int8 BETWEEN seqmin AND seqmax
			  AND (has_sequence_privilege(seqrelid, 'UPDATE')
			    OR NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, seqrelid, 'e'))) OFFSET 0) found`,
	})
}

// Commit applies what is gathered and then an UPDATE of one row, which takes
// its values as the text array $1, and commits both. Unless durable is set, a
// crash of the server may undo them, together.
func (a *Applier) Commit(ctx context.Context, durable bool, update string, values ...string) error {
	var array codec.TextArray
	for _, value := range values {
		array.Add([]byte(value))
	}
	last := statement{task: "record the position", sql: update, arrays: []codec.TextArray{array}, rows: 1}
	a.commits++
	return a.session.commit(ctx, append(a.statements(), last), durable)
}

// Permanent reports whether an error would come again at the same change.
func Permanent(err error) bool {
	if _, drifted := errors.AsType[*schema.DriftError](err); drifted || errors.Is(err, ErrMismatch) || errors.Is(err, ddl.ErrResync) {
		return true
	}
	return server.Permanent(err)
}
