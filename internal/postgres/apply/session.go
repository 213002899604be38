package apply

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/owner"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/watchdog"
)

const (
	anyRows     = -1
	maxPrepared = 2048
	// preparedRows is the most rows for which a kept plan is used. It may date
	// from when the table was tiny, and for more rows planning costs little.
	preparedRows = 32
)

// statement is SQL and its parameters.
type statement struct {
	task string
	sql  string
	// owner is the role to run it as, or 0 for the agent's own.
	owner  uint32
	arrays []codec.TextArray
	// lines are the data of a COPY, which has no arrays.
	lines []byte
	// rows is how many it must touch. If remainder is set, the statement before
	// it counts towards them, and it is left out when that has touched them all.
	rows      int64
	remainder bool
	// ifAny, if set, is called if it touches any.
	ifAny func()
}

// session is the applier's connection, with at most one batch of statements under way.
type session struct {
	db   *server.DB
	conn *pgx.Conn
	path []byte
	work *watchdog.Work
	// prepared has the statements seen so far, each with its name on the server if it has one.
	prepared map[string]string
	named    int
	begun    bool
	// running delivers the result of the batch under way, which cancel ends.
	running chan error
	cancel  context.CancelFunc
}

func connect(ctx context.Context, db *server.DB, path string, work *watchdog.Work) (*session, error) {
	// Each row is looked up by its index, under a plan that is made once.
	conn, err := db.Connect(ctx, server.Settings{
		"enable_seqscan": "off", "enable_hashjoin": "off", "enable_mergejoin": "off", "plan_cache_mode": "force_generic_plan",
		"work_mem": "32MB", "max_parallel_workers_per_gather": "0",
	})
	if err != nil {
		return nil, err
	}
	return &session{db: db, conn: conn, path: []byte(path), work: work, prepared: map[string]string{}}, nil
}

func (s *session) close() {
	if s.running != nil {
		s.cancel()
		_ = s.wait() // it was cancelled
	}
	server.Close(s.conn)
}

func (s *session) wait() error {
	if s.running == nil {
		return nil
	}
	err := <-s.running
	s.cancel()
	s.running = nil
	return err
}

// start sends statements once those before them are done, and does not wait for the result.
func (s *session) start(ctx context.Context, statements []statement) error {
	if err := s.wait(); err != nil {
		return err
	}
	running := make(chan error, 1)
	ctx, s.cancel = context.WithCancel(ctx)
	s.running = running
	go func() { running <- s.run(ctx, statements) }()
	return nil
}

func (s *session) commit(ctx context.Context, statements []statement, durable bool) error {
	if err := s.wait(); err != nil {
		return err
	}
	if err := s.run(ctx, statements); err != nil {
		return err
	}
	end := "COMMIT"
	if s.begun = false; durable {
		end = "SET LOCAL synchronous_commit = local; COMMIT"
	}
	if err := server.Exec(ctx, s.conn, end); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	return nil
}

func (s *session) run(ctx context.Context, statements []statement) error {
	defer s.db.Watch(ctx, s.conn.PgConn().PID(), "apply changes", s.work)()
	if !s.begun {
		s.begun, statements = true, slices.Insert(statements, 0, statement{task: "begin", sql: "BEGIN", rows: anyRows})
	}
	if len(s.prepared) > maxPrepared {
		if err := s.conn.DeallocateAll(ctx); err != nil {
			return err
		}
		clear(s.prepared)
	}
	for touched := int64(0); len(statements) > 0; {
		first, together := &statements[0], 1
		if first.remainder {
			first.rows -= touched
		}
		var err error
		switch {
		case first.remainder && first.rows == 0:
		case first.lines != nil:
			err = s.load(ctx, *first)
		default:
			together = oneRoundTrip(statements)
			touched, err = s.send(ctx, statements[:together])
		}
		if err != nil {
			return err
		}
		statements = statements[together:]
	}
	return nil
}

// oneRoundTrip returns how many statements can be sent before one that must wait for an answer.
func oneRoundTrip(statements []statement) int {
	if i := slices.IndexFunc(statements[1:], func(st statement) bool { return st.lines != nil || st.remainder }); i >= 0 {
		return 1 + i
	}
	return len(statements)
}

func (s *session) load(ctx context.Context, st statement) error {
	tag, err := s.conn.PgConn().CopyFrom(ctx, bytes.NewReader(st.lines), st.sql)
	if err == nil {
		err = st.expect(tag.RowsAffected())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", st.task, err)
	}
	s.work.Advance(1)
	return nil
}

// send runs statements in one round trip, and returns how many rows the last one touched.
func (s *session) send(ctx context.Context, statements []statement) (touched int64, err error) {
	var batch pgconn.Batch
	for _, st := range statements {
		if err := s.queue(ctx, &batch, st); err != nil {
			return 0, fmt.Errorf("%s: %w", st.task, err)
		}
	}
	results := s.conn.PgConn().ExecBatch(ctx, &batch)
	for _, st := range statements {
		if touched, err = st.result(results); err == nil {
			err = st.expect(touched)
		}
		if err != nil {
			return 0, fmt.Errorf("%s: %w", st.task, err)
		}
		if st.ifAny != nil && touched > 0 {
			st.ifAny()
		}
		s.work.Advance(1)
	}
	return touched, results.Close()
}

func (s *session) queue(ctx context.Context, batch *pgconn.Batch, st statement) error {
	sql, binary := st.sql, []int16{pgx.BinaryFormatCode}
	var params [][]byte
	if st.owner != 0 {
		sql, params = owner.Call(st.owner), [][]byte{[]byte(st.sql), s.path, nil}
		if len(st.arrays) > 0 {
			params[2] = codec.Matrix(st.arrays)
		}
	} else {
		for i := range st.arrays {
			params = append(params, st.arrays[i].Encode())
		}
	}
	// Most of a backlog's statements are never needed again, so one is prepared when it comes back.
	prepared, seen := s.prepared[sql]
	if !seen {
		s.prepared[sql] = ""
	}
	if !seen || (st.owner == 0 && len(params) > 0 && st.arrays[0].Len() > preparedRows) {
		batch.ExecParams(sql, params, nil, binary, nil)
		return nil
	}
	if prepared == "" {
		s.named++
		prepared = "apply" + strconv.Itoa(s.named)
		if _, err := s.conn.PgConn().Prepare(ctx, prepared, sql, nil); err != nil {
			return err
		}
		s.prepared[sql] = prepared
	}
	batch.ExecPrepared(prepared, params, binary, nil)
	return nil
}

// result reads how many rows the statement touched.
func (st statement) result(results *pgconn.MultiResultReader) (int64, error) {
	if !results.NextResult() {
		if err := results.Close(); err != nil {
			return 0, err
		}
		return 0, fmt.Errorf("the server gave no result for %.40s", st.sql)
	}
	result := results.ResultReader().Read()
	if result.Err != nil || st.owner == 0 {
		return result.CommandTag.RowsAffected(), result.Err
	}
	return strconv.ParseInt(string(result.Rows[0][0]), 10, 64)
}

func (st statement) expect(touched int64) error {
	if st.rows != anyRows && touched != st.rows {
		return fmt.Errorf("%w: found %d of the %d rows to change", ErrMismatch, touched, st.rows)
	}
	return nil
}
