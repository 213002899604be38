package capture

import (
	"encoding/binary"
	"log/slog"
	"testing"

	"github.com/jackc/pglogrepl"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/journal"
	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

const (
	describeMessage = "R\x00\x00\x00\x07public\x00t\x00f\x00\x00"
	insertMessage   = "I\x00\x00\x00\x07N\x00\x00"
)

func beginMessage(xid uint32) string {
	return string(binary.BigEndian.AppendUint32(append([]byte{'B'}, make([]byte, 16)...), xid))
}

func commitAt(lsn, at uint64) string {
	return string(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(append([]byte{'C'}, make([]byte, 9)...), lsn), at))
}

type fixture struct {
	*appender
	t       *testing.T
	history *journal.Journal
	start   stream.Position
}

// newFixture has journaled a commit at LSN 100 and time 1.
func newFixture(t *testing.T, confirmed pglogrepl.LSN) fixture {
	opts := Options{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
	j, err := journal.Open(journal.Options{Dir: t.TempDir(), MaxSize: 1 << 30, Logger: opts.Logger})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, j.Close()) })
	require.NoError(t, j.Reset(stream.Position{Cluster: "c", Epoch: 1}))
	last := mark{LSN: 100, Time: 1}
	start, err := j.Commit(last.encode())
	require.NoError(t, err)
	return fixture{newAppender(j, opts, last, confirmed), t, j, start}
}

func (f fixture) feed(reached pglogrepl.LSN, messages ...string) error {
	b := batch{reached: reached}
	for _, message := range messages {
		if b.messages = codec.AppendBytes(b.messages, message); message[0] == commitMessage {
			b.commits++
		}
	}
	return f.take([]batch{b}, new(watchdog.Work))
}

// inserts lists the transaction of each insert after a position, read with no earlier knowledge.
func (f fixture) inserts(after stream.Position) (xids []uint32) {
	require.NoError(f.t, change.Scan(f.t.Context(), f.history, after, f.history.Head().Position, func(r *change.Record, _ stream.Position, _ uint64) error {
		if r.Kind == change.Insert {
			xids = append(xids, r.XID)
		}
		return nil
	}))
	return xids
}

func TestJournalCommitsAtTheLastWholeTransaction(t *testing.T) {
	f := newFixture(t, 100)
	require.NoError(t, f.feed(0, beginMessage(1), describeMessage, insertMessage, commitAt(110, 2),
		beginMessage(2), insertMessage, commitAt(120, 3), beginMessage(3), insertMessage))
	require.Equal(t, []uint32{1, 2}, f.inserts(f.start))
	require.Equal(t, uint64(120), f.confirmed.Load())
	require.Equal(t, f.history.Head().Position, f.history.Durable(), "the slot is told of what a power loss would take")

	middle := f.history.Head().Position
	require.NoError(t, f.feed(0, insertMessage, commitAt(130, 4)))
	require.Equal(t, []uint32{3, 3}, f.inserts(middle))
}

func TestRewoundSlotIsSkippedUpToTheMark(t *testing.T) {
	f := newFixture(t, 50)
	require.NoError(t, f.feed(60, beginMessage(1), describeMessage, insertMessage, commitAt(60, 0)))
	require.Equal(t, uint64(50), f.confirmed.Load())
	require.NoError(t, f.feed(0, beginMessage(2), insertMessage, commitAt(100, 1), beginMessage(3), insertMessage, commitAt(110, 2)))
	require.Equal(t, []uint32{3}, f.inserts(f.start))
}

func TestRewoundSlotWithAnotherHistoryRestartsTheJournal(t *testing.T) {
	for name, feed := range map[string]func(fixture) error{
		"another commit at the mark": func(f fixture) error { return f.feed(0, beginMessage(1), commitAt(100, 9)) },
		"a commit past the mark":     func(f fixture) error { return f.feed(0, beginMessage(1), commitAt(101, 1)) },
		"idle past the mark":         func(f fixture) error { return f.feed(100) },
	} {
		f := newFixture(t, 50)
		require.ErrorContains(t, feed(f), "backup", name)
		require.Nil(t, f.history.Head().Mark, name)
	}
}

func TestIdleWALIsConfirmedOnlyOnceThatIsOnDisk(t *testing.T) {
	f := newFixture(t, 100)
	require.NoError(t, f.feed(200))
	require.Equal(t, uint64(200), f.confirmed.Load())
	saved, err := load[idle](f.opts, idleFile)
	require.NoError(t, err)
	require.Equal(t, &idle{From: 100, To: 200}, saved)
	require.Equal(t, f.start, f.history.Head().Position, "standbys are sent nothing")
}
