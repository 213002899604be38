package standby

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/watchdog"
)

// partWriter holds the transaction that a part's chunks and its progress share.
type partWriter struct {
	ctx  context.Context
	db   *server.DB
	part int
	work *watchdog.Work

	conn    *pgx.Conn
	release func(error)
	unwatch func()
}

func (w *partWriter) begin() (err error) {
	if w.conn != nil {
		return nil
	}
	if w.conn, w.release, err = w.db.Acquire(w.ctx); err != nil {
		return err
	}
	w.unwatch = w.db.Watch(w.ctx, w.conn.PgConn().PID(), "store the copy", w.work)
	return server.Exec(w.ctx, w.conn, "BEGIN")
}

func (w *partWriter) end(err error) {
	if w.conn != nil {
		w.unwatch()
		w.release(err)
		w.conn = nil
	}
}

func (w *partWriter) Commit(reached copy.Progress) error {
	err := w.begin()
	if err == nil {
		err = storeProgress(w.ctx, w.conn, w.part, reached)
	}
	if err == nil {
		err = server.Exec(w.ctx, w.conn, durably)
	}
	w.end(err)
	return err
}

func (w *partWriter) Close() error {
	w.end(context.Canceled)
	return nil
}
