package export

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/mvcc"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/transfer"
	"github.com/replagent/replagent/replication/stream"
)

const (
	// The keys that are read again at once, which is what a broken link can cost the mend.
	mendKeys     = 512
	mendKeyBytes = copy.ChunkSize
	// maxSent bounds the keys remembered so that a hot row is sent only once.
	maxSent = 1 << 18
)

// mender sends again the rows that changed between a copy's snapshots.
type mender struct {
	job
	history stream.History
	views   []transfer.View
	mixed   map[schema.Name]int // the tables to mend, by their index
	mark    transfer.MendMark
	out     outbox

	columns     map[*change.Relation][]int
	sent        map[xxh3.Uint128]struct{}
	keys        map[int][][]byte
	count, size int
	scratch     []byte
	// limit is how many keys fit in one slice, as far as is known.
	limit int
}

func (m *mender) run(ctx context.Context, cursor copy.Cursor) (err error) {
	from := cursor.Parts[m.copy.meta.MendPart()]
	if m.mark, err = transfer.ReadMendMark(from.Mark); err != nil {
		return err
	}
	if m.views, err = m.copy.meta.Views(cursor); err != nil {
		return err
	}
	m.out, m.limit = outbox{send: m.send, bytes: from.Bytes}, mendKeys
	m.mixed, m.columns = map[schema.Name]int{}, map[*change.Relation][]int{}
	m.sent, m.keys = map[xxh3.Uint128]struct{}{}, map[int][][]byte{}
	for i, view := range m.views {
		if view.Mixed {
			m.mixed[m.schema.Tables[i].Name] = i
		}
	}
	for resumed := !m.mark.Until.IsZero(); len(m.mixed) > 0; resumed = false {
		if !resumed {
			if err := m.nextPass(ctx, cursor.Plan.Start); err != nil {
				return err
			}
		}
		if err := m.pass(ctx); err != nil {
			return err
		}
		if !m.mark.Blurred {
			break
		}
	}
	m.out.cut(m.mark.Encode(), true)
	return m.out.flush()
}

func (m *mender) nextPass(ctx context.Context, start stream.Position) error {
	newest, err := m.copy.snapshots.get(ctx, mvcc.Snapshot{})
	if err != nil {
		return err
	}
	m.mark = transfer.MendMark{Since: m.mark.Until, Until: newest.Snapshot, Position: start}
	return nil
}

// pass goes through the journal from the mark to beyond all that Until sees.
func (m *mender) pass(ctx context.Context) error {
	if err := m.capturer.Flush(ctx, m.work); err != nil {
		return err
	}
	clear(m.sent)
	from, end := m.mark, m.history.Head().Position
	err := change.Scan(ctx, m.history, from.Position, end, func(record *change.Record, before stream.Position, count uint64) error {
		m.work.Advance(1)
		if before == from.Position && count <= from.Records {
			return nil
		}
		if cleared, err := m.note(record); err != nil || (!cleared && m.count < mendKeys && m.size < mendKeyBytes) {
			return err
		}
		return m.reread(ctx, before, count)
	})
	if err != nil {
		return err
	}
	return m.reread(ctx, end, 0)
}

// concerns returns the table of a relation if this pass must mend what a transaction did to it.
func (m *mender) concerns(relation *change.Relation, xid uint32) (table int, ok bool) {
	table, ok = m.mixed[schema.NameOf(relation)]
	if !ok {
		return 0, false
	}
	since := m.mark.Since
	if since.IsZero() {
		since = m.views[table].Oldest
	}
	return table, m.mark.Until.Sees(xid) && !since.Sees(xid)
}

// note collects the keys of a record, or clears its tables.
func (m *mender) note(record *change.Record) (cleared bool, err error) {
	for _, relation := range record.Truncated {
		if table, ok := m.concerns(relation, record.XID); ok {
			delete(m.keys, table)
			clear(m.sent)
			m.out.start(transfer.Clear, table)
			m.out.cut(m.mark.Encode(), false)
			cleared = true
		}
	}
	if record.Relation == nil {
		return cleared, nil
	}
	table, ok := m.concerns(record.Relation, record.XID)
	if !ok {
		return false, nil
	}
	at, ok := m.columns[record.Relation]
	if !ok {
		if at, err = m.schema.Tables[table].Match(record.Relation); err != nil {
			return false, err
		}
		m.columns[record.Relation] = at
	}
	m.addKey(table, at, record.Old)
	m.addKey(table, at, record.New)
	return false, nil
}

func (m *mender) addKey(table int, at []int, row []change.Value) {
	if row == nil {
		return
	}
	key := m.schema.Tables[table].Key
	m.scratch = codec.AppendUint(m.scratch[:0], uint64(table))
	prefix := len(m.scratch)
	for _, k := range key {
		m.scratch = codec.AppendBytes(m.scratch, row[at[k.Column]].Text)
	}
	hash := xxh3.Hash128(m.scratch)
	if _, ok := m.sent[hash]; ok {
		return
	}
	if len(m.sent) >= maxSent {
		clear(m.sent)
	}
	m.sent[hash] = struct{}{}
	m.keys[table] = append(m.keys[table], slices.Clone(m.scratch[prefix:]))
	m.count, m.size = m.count+1, m.size+len(m.scratch)
}

// reread sends the rows of the collected keys, and only then moves the mark. If
// it is cut short, the same keys are collected and forgotten again.
func (m *mender) reread(ctx context.Context, position stream.Position, records uint64) error {
	for _, table := range slices.Sorted(maps.Keys(m.keys)) {
		if err := m.rereadTable(ctx, table); err != nil {
			return err
		}
	}
	clear(m.keys)
	m.count, m.size = 0, 0
	m.mark.Position, m.mark.Records = position, records
	m.out.cut(m.mark.Encode(), false)
	return m.out.flush()
}

func (m *mender) rereadTable(ctx context.Context, table int) error {
	for keys := m.keys[table]; len(keys) > 0; {
		if err := m.out.flush(); err != nil {
			return err
		}
		n := min(len(keys), m.limit)
		err := m.slice(ctx, m.schema.Tables[table], m.mark.Until, func(conn *pgx.Conn, snapshot mvcc.Snapshot, _ uint32) error {
			m.mark.Blurred = m.mark.Blurred || !snapshot.Equal(m.mark.Until)
			return m.read(ctx, conn, table, keys[:n])
		})
		switch {
		case errors.Is(err, errFull):
			m.out.discard()
			m.limit = max(1, n/4)
		case err != nil:
			return err
		default:
			if keys = keys[n:]; len(m.out.data) < sliceBytes {
				m.limit = min(2*m.limit, mendKeys)
			}
		}
	}
	return nil
}

func (m *mender) read(ctx context.Context, conn *pgx.Conn, table int, keys [][]byte) error {
	t, mark := m.schema.Tables[table], m.mark.Encode()
	columns, arrays := make([]codec.TextArray, len(t.Key)), make([][]byte, len(t.Key))
	for _, key := range keys {
		for i, r := 0, codec.NewReader(key); r.More(); i++ {
			columns[i].Add(r.Bytes())
		}
	}
	for i := range columns {
		arrays[i] = columns[i].Encode()
	}
	m.out.start(transfer.Forget, table)
	m.out.data = codec.AppendList(m.out.data, arrays)
	m.out.cut(mark, false)

	list, formats := selection(t)
	sql := fmt.Sprintf("SELECT %s FROM ONLY %s t WHERE %s", list, t.SQL(), t.KeyIn())
	rows := conn.PgConn().ExecParams(ctx, sql, arrays, nil, []int16{pgx.BinaryFormatCode}, formats)
	for rows.NextRow() {
		if m.out.add(table, rows.Values()) {
			m.out.cut(mark, false)
		}
		if m.out.full() && len(keys) > 1 {
			return errFull
		}
	}
	_, err := rows.Close()
	m.out.cut(mark, false)
	return err
}
