package capture

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sys/unix"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/server"
)

const (
	// silenceLimit is also the walsender's own timeout. However busy it is, it
	// speaks within half of that.
	silenceLimit = 30 * time.Second
	socketBuffer = 256 << 10

	// walDataHeader is a type byte, two LSNs and a time.
	walDataHeader = 25
	// beginTimeAt is where a Begin has the time of its commit.
	beginTimeAt = 9
)

// walsender is the replication connection.
type walsender struct {
	conn   *pgconn.PgConn
	socket io.Reader
	// beforeRead is called each time all that has arrived is used up.
	beforeRead func() error
	pace       pacer
	// began is when the transaction being sent was committed, in the server's microseconds.
	began uint64
}

func dialWalsender(ctx context.Context, db *server.DB) (*walsender, error) {
	w := &walsender{pace: pacer{gather: unixGather}}
	config := db.ReplicationConfig(server.Settings{
		"wal_sender_timeout": fmt.Sprint(silenceLimit.Milliseconds()),
		// It commits nothing, but only with this does it tell at once of a commit that it skips.
		"synchronous_commit": "on",
	})
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		// So small a window would throttle a server on another host.
		if tcp, ok := conn.(*net.TCPConn); ok && loopback(tcp.RemoteAddr()) && tcp.SetReadBuffer(tcpWindow) == nil {
			w.pace.gather = tcpGather
		}
		return conn, err
	}
	config.BuildFrontend = func(r io.Reader, out io.Writer) *pgproto3.Frontend {
		w.socket = r
		return pgproto3.NewFrontend(bufio.NewReaderSize(w, socketBuffer), out)
	}
	var err error
	if w.conn, err = pgconn.ConnectConfig(ctx, config); err != nil {
		return nil, fmt.Errorf("open a replication connection: %w", err)
	}
	return w, nil
}

func loopback(address net.Addr) bool {
	tcp, ok := address.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}

func (w *walsender) Read(p []byte) (n int, err error) {
	if w.beforeRead != nil {
		if err := w.beforeRead(); err != nil {
			return 0, err
		}
	}
	n, err = w.socket.Read(p)
	w.pace.read(n)
	return n, err
}

// identify returns the origin but for its publication, and how far the WAL is flushed.
func (w *walsender) identify(ctx context.Context) (now origin, flushed pglogrepl.LSN, err error) {
	system, err := pglogrepl.IdentifySystem(ctx, w.conn)
	var results []*pgconn.Result
	if err == nil {
		results, err = w.conn.Exec(ctx, `SELECT oid FROM pg_database WHERE datname = current_database()`).ReadAll()
	}
	if err == nil {
		_, err = fmt.Sscan(system.SystemID+" "+string(results[0].Rows[0][0]), &now.System, &now.Database)
	}
	if err != nil {
		return origin{}, 0, fmt.Errorf("identify the server: %w", err)
	}
	now.Timeline = uint32(system.Timeline)
	return now, system.XLogPos, nil
}

func (w *walsender) createSlot(ctx context.Context, name string) (pglogrepl.LSN, error) {
	made, err := pglogrepl.CreateReplicationSlot(ctx, w.conn, name, "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Mode: pglogrepl.LogicalReplication, SnapshotAction: "NOEXPORT_SNAPSHOT"})
	if err != nil {
		return 0, fmt.Errorf("create the slot %s: %w", name, err)
	}
	return pglogrepl.ParseLSN(made.ConsistentPoint)
}

// decodingMemory lets decoding hold a transaction of up to a quarter of the server's shared
// buffers, or 1 GiB. One that spills to disk takes three more system calls for each row.
const decodingMemory = `SELECT set_config('logical_decoding_work_mem', (greatest(pg_size_bytes(current_setting('logical_decoding_work_mem')),
	least(pg_size_bytes(current_setting('shared_buffers')) / 4, 1 << 30)) / 1024)::text, false)`

// start begins after a commit, or else where the slot was last confirmed. Logical
// messages are not asked for: any role can emit them.
func (w *walsender) start(ctx context.Context, slot string, after pglogrepl.LSN) error {
	// This is the name that synchronous_standby_names has, if commits wait for a majority.
	if err := w.conn.Exec(ctx, decodingMemory+"; SET application_name = "+server.Literal(slot)).Close(); err != nil {
		return fmt.Errorf("name the walsender: %w", err)
	}
	err := pglogrepl.StartReplication(ctx, w.conn, slot, after, pglogrepl.StartReplicationOptions{
		Mode: pglogrepl.LogicalReplication, PluginArgs: []string{"proto_version '1'", "publication_names '" + server.Name + "'"},
	})
	if err != nil {
		return fmt.Errorf("read the slot %s: %w", slot, err)
	}
	return nil
}

// receive passes on what the server sends, until it fails or ctx ends.
func (w *walsender) receive(ctx context.Context, batches chan<- batch) error {
	defer context.AfterFunc(ctx, func() { _ = w.conn.Conn().Close() })() // only to end a read
	var next batch
	defer func() { w.beforeRead = nil }()
	w.beforeRead = func() error {
		next.patience = w.pace.patience()
		if err := handOver(ctx, &next, batches); err != nil {
			return err
		}
		now := time.Now()
		if pause := w.pace.pause(now); pause > 0 {
			limit := unix.NsecToTimeval(pause.Nanoseconds()) // the runtime's timers round up to a millisecond
			_, _ = unix.Select(0, nil, nil, nil, &limit)     // a pause cut short does no harm
		}
		return w.conn.Conn().SetReadDeadline(now.Add(silenceLimit))
	}
	for {
		message, err := w.conn.Frontend().Receive()
		switch m := message.(type) {
		case *pgproto3.CopyData:
			err = w.take(m.Data, &next)
		case *pgproto3.ErrorResponse:
			err = decodingError(pgconn.ErrorResponseToPgError(m))
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			err = errors.New("the server is shutting down")
		}
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, os.ErrDeadlineExceeded):
			return fmt.Errorf("read the slot: the server has sent nothing for %s", silenceLimit)
		default:
			return fmt.Errorf("read the slot: %w", err)
		}
	}
}

// take adds a message to a batch, and tells the pacer of it.
func (w *walsender) take(data []byte, into *batch) error {
	w.pace.messages++
	switch {
	case len(data) > walDataHeader && data[0] == pglogrepl.XLogDataByteID:
		message, sent := data[walDataHeader:], binary.BigEndian.Uint64(data[walDataHeader-8:])
		if change.Kind(message[0]) == change.Begin && len(message) >= beginTimeAt+8 {
			w.began = binary.BigEndian.Uint64(message[beginTimeAt:])
		}
		w.pace.lag = time.Duration(sent-min(sent, w.began)) * time.Microsecond
		into.add(message)
		return nil
	case len(data) > 0 && data[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		into.reached, into.reply = max(into.reached, keepalive.ServerWALEnd), into.reply || keepalive.ReplyRequested
		return err
	default:
		return errors.New("the server sent a message of an unknown kind")
	}
}

var errUndecodable = errors.New("a row is too large for the slot, which sends at most 1 GB of text")

// decodingError marks the failures that come from a row's size. The server
// reports one of them as an internal error, which is never translated.
func decodingError(err *pgconn.PgError) error {
	const limitExceeded, internal = "54000", "XX000"
	if err.Code == limitExceeded || (err.Code == internal && strings.HasPrefix(err.Message, "invalid memory alloc request size")) {
		return fmt.Errorf("%w: %w", errUndecodable, err)
	}
	return err
}
