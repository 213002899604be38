package export

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/digest"
	"github.com/replagent/replagent/internal/postgres/mvcc"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/transfer"
)

// A range begins with a slice that fits even if each row fills a page, or with one row if they may be larger.
const (
	firstSliceRows = sliceBytes / pageBytes
	sliceGrowth    = 16
)

// rangeReader reads one range of a table.
type rangeReader struct {
	transfer.Range
	table *schema.Table
	mark  transfer.RangeMark
	sieve *sieve
	out   outbox
	limit int
	done  bool
}

func (j job) sendRange(ctx context.Context, req copy.Request) (err error) {
	part, from := j.copy.meta.Ranges[req.Part-1], req.Cursor.Parts[req.Part]
	r := rangeReader{Range: part, table: j.schema.Tables[part.Table], out: outbox{send: j.send, bytes: from.Bytes}, limit: firstSliceRows}
	if part.Bulky {
		r.limit = 1
	}
	if r.mark, err = transfer.ReadRangeMark(bytes.Clone(from.Mark)); err != nil {
		return err
	}
	if r.sieve, err = j.sieveOf(req, part.Table); err != nil {
		return err
	}
	switch {
	case r.sieve == nil && r.mark.Sieved:
		return fmt.Errorf("%w: the standby no longer keeps %s", copy.ErrStalePlan, r.table.Name)
	case r.sieve != nil && r.mark.First.IsZero():
		r.mark = transfer.RangeMark{First: r.sieve.compared, Last: r.sieve.compared, Sieved: true}
		if r.sieve.stale.Len() == 0 {
			return j.send(nil, copy.Progress{Mark: r.mark.Encode(), Done: true})
		}
	}
	for !r.done {
		var wanted mvcc.Snapshot
		if !r.table.Rereadable() {
			wanted = r.mark.First
		}
		before := r.mark.File
		err := j.slice(ctx, r.table, wanted, func(conn *pgx.Conn, snapshot mvcc.Snapshot, file uint32) error {
			r.enter(snapshot, file)
			return r.read(ctx, conn)
		})
		if err != nil && !errors.Is(err, errFull) {
			return err
		}
		if r.table.View && !r.done && before != 0 && before != r.mark.File {
			if err := j.leaveToJournal(ctx, &r); err != nil {
				return err
			}
		}
		if err := r.out.flush(); err != nil {
			return err
		}
	}
	return nil
}

// enter starts the table again if what was sent of it cannot be mended.
func (r *rangeReader) enter(snapshot mvcc.Snapshot, file uint32) {
	fresh := transfer.RangeMark{First: snapshot, Last: snapshot, File: file}
	switch {
	case r.mark.After == nil && r.mark.Sieved && (r.table.Rereadable() || snapshot.Equal(r.mark.First)):
		r.mark.Last, r.mark.File = snapshot, file
	case r.mark.After == nil:
		r.mark = fresh
	case r.Physical && file != r.mark.File, !r.table.Rereadable() && !snapshot.Equal(r.mark.First):
		r.mark = fresh
		r.out.start(transfer.Clear, r.Table)
		r.out.cut(r.mark.Encode(), false)
	default:
		r.mark.Last = snapshot
	}
}

func (r *rangeReader) read(ctx context.Context, conn *pgx.Conn) error {
	q := r.query()
	rows := conn.PgConn().ExecParams(ctx, q.sql, q.values, nil, q.valueFormats, q.formats)
	count, before := 0, r.out.bytes
	for rows.NextRow() {
		row := rows.Values()
		count++
		if err := r.pass(row); err != nil {
			return err
		}
		if !r.out.add(r.Table, row[:len(r.table.Columns)]) {
			continue
		}
		r.out.cut(r.mark.Encode(), false)
		if r.out.full() {
			r.limit = 1
			return errFull
		}
	}
	if _, err := rows.Close(); err != nil {
		return err
	}
	r.done = count < r.limit
	r.out.cut(r.mark.Encode(), r.done)
	r.limit = max(1, min(r.limit*sliceGrowth, int(int64(count)*sliceBytes/max(1, r.out.bytes-before))))
	return nil
}

// pass moves the mark to a row.
func (r *rangeReader) pass(row [][]byte) error {
	if r.Physical {
		// A ctid in binary is a block and an offset, highest byte first.
		ctid := row[len(row)-1]
		if r.mark.After == nil {
			r.mark.After = [][]byte{nil}
		}
		if bytes.Compare(ctid, r.mark.After[0]) <= 0 {
			return errors.New("the server returned rows out of physical order")
		}
		r.mark.After[0] = append(r.mark.After[0][:0], ctid...)
		return nil
	}
	if len(r.mark.After) != len(r.table.Key) {
		r.mark.After = make([][]byte, len(r.table.Key))
	}
	for i, k := range r.table.Key {
		r.mark.After[i] = append(r.mark.After[i][:0], row[k.Column]...)
	}
	return nil
}

type query struct {
	sql                   string
	values                [][]byte
	valueFormats, formats []int16
}

func (r *rangeReader) query() (q query) {
	list, formats := selection(r.table)
	chosen := "true"
	if r.mark.Sieved {
		chosen, r.limit = digest.In(r.table, r.sieve.stale), min(r.limit, r.sieve.limit())
	}
	if r.Physical {
		q.formats = append(formats, pgx.BinaryFormatCode) //nolint:gocritic // formats is not used again
		q.values, q.valueFormats = r.mark.After, []int16{pgx.BinaryFormatCode}
		if q.values == nil {
			q.values = [][]byte{make([]byte, 6)}
		}
		q.sql = fmt.Sprintf("SELECT %s FROM ONLY %s t WHERE t.ctid > $1::tid AND %s LIMIT %d",
			strings.TrimPrefix(list+", t.ctid", ", "), r.table.SQL(), chosen, r.limit)
		return q
	}
	after := r.mark.After
	if after == nil {
		after = r.After
	}
	q.formats = formats
	where := q.bound(r.table, ">", after) + " AND " + q.bound(r.table, "<=", r.Through) + " AND " + chosen
	q.sql = fmt.Sprintf("SELECT %s FROM ONLY %s t WHERE %s ORDER BY %s LIMIT %d", list, r.table.SQL(), where, keyList(r.table), r.limit)
	return q
}

// bound returns the condition that compares the key with one that the server
// sent, so that its order is the index's whatever the collation.
func (q *query) bound(t *schema.Table, operator string, key [][]byte) string {
	if len(key) != len(t.Key) {
		return "true"
	}
	params := make([]string, len(key))
	for i, k := range t.Key {
		c := t.Columns[k.Column]
		// An empty value must not become nil, which is NULL.
		q.values, q.valueFormats = append(q.values, append([]byte{}, key[i]...)), append(q.valueFormats, format(c))
		params[i] = fmt.Sprintf("$%d::%s", len(q.values), c.Base)
	}
	return fmt.Sprintf("(%s) OPERATOR(%s.%s) (%s)", keyList(t), t.Order, operator, strings.Join(params, ", "))
}

func keyList(t *schema.Table) string {
	columns := make([]string, len(t.Key))
	for i, k := range t.Key {
		columns[i] = t.Columns[k.Column].Stored()
	}
	return strings.Join(columns, ", ")
}
