package capture

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// promotion says where this server's slot takes over from a journal whose last
// mark is another server's. It counts only while the journal's head is After.
type promotion struct {
	After stream.Position
	Mark  mark
}

// Promote sets capture up in a fenced replica that is at head, so that the next
// Run goes on from there. Identities are those that an earlier primary replaced.
func Promote(ctx context.Context, db *server.DB, opts Options, head stream.Position, identities map[uint32]string, work *watchdog.Work) error {
	sender, err := dialWalsender(ctx, db)
	if err != nil {
		return err
	}
	defer server.Close(sender.conn)
	// What this node knew of the schema when it last led says nothing of it now.
	if err := os.Remove(filepath.Join(opts.Dir, baselineFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	now, _, err := sender.identify(ctx)
	if err != nil {
		return err
	}
	c := New(db, opts)
	c.inherited = identities
	first, err := c.setUp(ctx, sender, now, head, work)
	if err != nil {
		return err
	}
	return save(opts.Dir, promotionFile, &promotion{head, first})
}

// lastMark returns the mark from which this server would go on, or nil if there
// is none. Promoted is set if that mark is not in the journal yet.
func lastMark(opts Options, head stream.Commit) (last *mark, promoted bool, err error) {
	switch p, err := load[promotion](opts, promotionFile); {
	case err != nil:
		return nil, false, err
	case p != nil && p.After == head.Position:
		return &p.Mark, true, nil
	case head.Mark == nil:
		return nil, false, nil
	}
	m, err := decodeMark(head.Mark)
	return &m, false, err
}

// Obstacle names a transaction, outside this database, that has been open for
// long enough to hold up the making of a slot, or returns "".
func Obstacle(ctx context.Context, conn *pgx.Conn) (string, error) {
	open, err := server.Column[string](ctx, conn, `
		SELECT format('the transaction of pid %s in the database %I', pid, datname) FROM pg_stat_activity
		WHERE backend_xid IS NOT NULL AND datname <> current_database() AND xact_start < now() - interval '1 second'
		UNION ALL SELECT format('the prepared transaction %L', gid) FROM pg_prepared_xacts WHERE prepared < now() - interval '1 second'`)
	if err != nil {
		return "", fmt.Errorf("look for open transactions: %w", err)
	}
	return append(open, "")[0], nil
}
