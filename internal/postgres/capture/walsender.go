package capture

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sys/unix"

	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/server"
)

const (
	// silenceLimit is also the walsender's own timeout. However busy it is, it
	// speaks within half of that.
	silenceLimit = 30 * time.Second
	socketBuffer = 256 << 10

	// The walsender writes each message by itself, and waking for each one costs
	// both ends more than decoding it. So when busyMessages have come within
	// busyWindow, a read that follows a short one first lets more gather.
	busyMessages = 24
	busyWindow   = 2 * time.Millisecond
	shortRead    = 32 << 10
	gatherPause  = 300 * time.Microsecond

	// walDataHeader is a type byte, two LSNs and a time.
	walDataHeader = 25
	commitMessage = 'C'
)

// batch is what one read from the walsender brought.
type batch struct {
	// messages are pgoutput's, each after its length.
	messages []byte
	commits  int
	// reached is a place in the WAL before which every commit has been sent.
	reached pglogrepl.LSN
	// reply is set if the server waits to hear how far we are.
	reply bool
	// taken, if there is one, is closed once the batch is in the journal.
	taken chan struct{}
}

// walsender is the replication connection.
type walsender struct {
	conn   *pgconn.PgConn
	socket io.Reader
	// beforeRead is called each time all that has arrived is used up.
	beforeRead func() error
	lastRead   int
}

func dialWalsender(ctx context.Context, db *server.DB) (*walsender, error) {
	w := &walsender{}
	config := db.ReplicationConfig(server.Settings{
		"wal_sender_timeout": fmt.Sprint(silenceLimit.Milliseconds()),
		// It commits nothing, but only with this does it tell at once of a commit that it skips.
		"synchronous_commit": "on",
	})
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

func (w *walsender) Read(p []byte) (n int, err error) {
	if w.beforeRead != nil {
		if err := w.beforeRead(); err != nil {
			return 0, err
		}
	}
	w.lastRead, err = w.socket.Read(p)
	return w.lastRead, err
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

// start begins where the slot was last confirmed. Logical messages are not
// asked for: any role can emit them.
func (w *walsender) start(ctx context.Context, slot string) error {
	// This is the name that synchronous_standby_names has, if commits wait for a majority.
	if err := w.conn.Exec(ctx, "SET application_name = "+server.Literal(slot)).Close(); err != nil {
		return fmt.Errorf("name the walsender: %w", err)
	}
	err := pglogrepl.StartReplication(ctx, w.conn, slot, 0, pglogrepl.StartReplicationOptions{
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
	var (
		next   batch
		count  int
		window time.Time
	)
	defer func() { w.beforeRead = nil }()
	w.beforeRead = func() error {
		if err := handOver(ctx, &next, batches); err != nil {
			return err
		}
		now := time.Now()
		if now.Sub(window) > busyWindow {
			count, window = 0, now
		} else if count >= busyMessages && w.lastRead < shortRead {
			pause := unix.NsecToTimeval(gatherPause.Nanoseconds()) // the runtime's timers round up to a millisecond
			_, _ = unix.Select(0, nil, nil, nil, &pause)           // a pause cut short does no harm
		}
		return w.conn.Conn().SetReadDeadline(now.Add(silenceLimit))
	}
	for {
		message, err := w.conn.Frontend().Receive()
		switch m := message.(type) {
		case *pgproto3.CopyData:
			count++
			err = next.add(m.Data)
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

func (b *batch) add(data []byte) error {
	switch {
	case len(data) > walDataHeader && data[0] == pglogrepl.XLogDataByteID:
		b.messages = codec.AppendBytes(b.messages, data[walDataHeader:])
		if data[walDataHeader] == commitMessage {
			b.commits++
		}
	case len(data) > 0 && data[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		b.reached, b.reply = max(b.reached, keepalive.ServerWALEnd), b.reply || keepalive.ReplyRequested
		return err
	default:
		return errors.New("the server sent a message of an unknown kind")
	}
	return nil
}

// handOver waits for a batch with a huge value to be taken, so that the queue never holds two.
func handOver(ctx context.Context, next *batch, batches chan<- batch) error {
	full := *next
	if len(full.messages) == 0 && full.reached == 0 {
		return nil
	}
	*next = batch{messages: make([]byte, 0, min(len(full.messages)*5/4, socketBuffer))}
	if len(full.messages) > 4*socketBuffer {
		full.taken = make(chan struct{})
	}
	select {
	case batches <- full:
	case <-ctx.Done():
	}
	if full.taken != nil {
		select {
		case <-full.taken:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
