package capture

import (
	"context"
	"fmt"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/watchdog"
)

// A walsender makes a system call for each WAL record and each message. A query
// decodes three times as fast, and the walsender then only has to pass over that WAL.
const (
	minBacklog = 16 << 20
	// maxBacklog bounds the WAL that is read twice. Nothing is confirmed meanwhile, so the slot must have as much to spare.
	maxBacklog = 1 << 30
	// The server gathers the query's result before it sends any. It stops at the first commit
	// after maxMessages, and fails rather than fill a disk that the slot's WAL has left short.
	maxMessages = "2000000"
	limitResult = `SELECT set_config('temp_file_limit', '256MB', false)
		FROM pg_settings WHERE name = 'temp_file_limit' AND setting::int NOT BETWEEN 0 AND 256 << 10`

	backlogQuery = `
		SELECT pg_current_wal_flush_lsn() - confirmed_flush_lsn >= $1 AND pg_current_wal_flush_lsn() - restart_lsn <= $2
		  AND coalesce(safe_wal_size > $2, true) AND has_parameter_privilege('temp_file_limit', 'SET'), pg_current_wal_flush_lsn()::text
		FROM pg_replication_slots WHERE slot_name = ` + server.SlotName
	// peek gives the messages that the slot would send, up to a place or a number of them.
	peek = ` FROM pg_logical_slot_peek_binary_changes(` + server.SlotName + `, $1::text::pg_lsn, $2,
	  'proto_version', '1', 'publication_names', '` + server.Name + `')`
)

// readBacklog passes on what has gathered in the slot, and leaves the slot where
// it is. It returns the end of the last commit, or 0 if it left all to the walsender.
func (c *Capturer) readBacklog(ctx context.Context, sender *walsender, batches chan<- batch, reading func(), work *watchdog.Work,
) (reached pglogrepl.LSN, err error) {
	const task = "read the slot's backlog"
	var (
		worth bool
		upTo  string
	)
	if c.opts.Gate.Required() {
		return 0, nil // only a walsender can acknowledge the commits that wait for a majority
	}
	if err := c.db.Do(ctx, task, work, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, backlogQuery, minBacklog, maxBacklog).Scan(&worth, &upTo)
	}); err != nil || !worth {
		return 0, err
	}
	conn, err := c.db.Connect(ctx, nil)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", task, err)
	}
	defer server.Close(conn)
	defer c.db.Watch(ctx, conn.PgConn().PID(), task, work)()

	if err := server.Exec(ctx, conn, decodingMemory, limitResult); err != nil {
		return 0, fmt.Errorf("%s: %w", task, err)
	}
	// A server that had restarted since the slot was looked at might have rewound it.
	if _, _, err := sender.identify(ctx); err != nil {
		return 0, err
	}
	reading()
	rows := conn.PgConn().ExecParams(ctx, "SELECT data"+peek, [][]byte{[]byte(upTo), []byte(maxMessages)}, nil, nil, []int16{pgx.BinaryFormatCode})
	next, begun := batch{patience: maxPatience}, false
	for rows.NextRow() {
		message := rows.Values()[0]
		if begun = true; next.add(message) {
			r := codec.NewReader(message[1:])
			reached, _ = readCommit(&r)
		}
		if len(next.messages) < socketBuffer/2 {
			continue
		}
		if err := handOver(ctx, &next, batches); err != nil {
			return 0, err
		}
		next.patience = maxPatience
	}
	switch _, err := rows.Close(); {
	case err == nil:
		return reached, handOver(ctx, &next, batches)
	case begun || server.Code(err) == "":
		return 0, fmt.Errorf("%s: %w", task, err)
	default:
		// Such as temp_file_limit, which does not bind a walsender. If it does, that will say so.
		c.opts.Logger.Debug("leaving the backlog to the walsender", "error", err)
		return 0, nil
	}
}
