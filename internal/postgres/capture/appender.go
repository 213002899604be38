package capture

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

const (
	queuedBatches = 32
	writeBuffer   = 64 << 10
	// idlePeriod is how often the slot is moved over WAL that holds nothing for us.
	idlePeriod = time.Second
	// Where commits wait, such WAL may hold one. It is confirmed after idleGrace,
	// unless a commit for the journal comes first and spares the write to disk.
	idleGrace = time.Millisecond
)

// appender is the one goroutine that writes to the journal. Whatever arrives
// during one commit goes into the next, so a lone transaction waits for nothing
// and a flood of them shares its syncs.
type appender struct {
	journal  stream.Writer
	opts     Options
	batches  chan batch
	notes    chan note
	stopped  chan struct{}
	unseen   unseen
	commands commands
	// baseline is the schema in force, which the surveyor keeps.
	baseline atomic.Pointer[Baseline]
	// aligning counts those who need a journal commit after each of the database's.
	aligning atomic.Int32

	// reached is the LSN before which the journal has every commit, and confirmed
	// the one that a restart would know of too.
	reached, confirmed atomic.Uint64
	progress           wake.Signal
	moved              chan struct{}
	// asked is set while the server waits to hear from us.
	asked atomic.Bool

	out       *bufio.Writer
	mark      mark
	saved     time.Time
	idleDue   <-chan time.Time
	rewound   bool // the slot is sending what the journal already has
	begun     bool // the Begin of the transaction under way is written
	xid       uint32
	xids      []uint32 // of the open journal transaction
	open      bool
	crowded   bool // the last journal commit had more than one of the database's
	relations map[uint32][]byte
	described map[uint32]bool // in the open journal transaction
	ids       []uint32
}

func newAppender(journal stream.Writer, opts Options, last mark, confirmed pglogrepl.LSN) *appender {
	a := &appender{
		journal: journal, opts: opts, mark: last, rewound: confirmed < last.LSN, out: bufio.NewWriterSize(journal, writeBuffer),
		batches: make(chan batch, queuedBatches), notes: make(chan note), moved: make(chan struct{}, 1), stopped: make(chan struct{}),
		relations: map[uint32][]byte{}, described: map[uint32]bool{}, commands: commands{own: map[uint32]bool{}},
	}
	a.reached.Store(uint64(confirmed))
	a.confirmed.Store(uint64(confirmed))
	return a
}

func (a *appender) run(ctx context.Context, work *watchdog.Work) error {
	defer close(a.stopped)
	for {
		notes := a.notes
		if a.open {
			notes = nil
		}
		var err error
		select {
		case n := <-notes:
			err = a.writeNote(n)
		case <-a.idleDue:
			err = a.confirmIdle()
		case first := <-a.batches:
			err = a.take(a.gather(first), work)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// take writes batches, and commits the journal at the last commit among them.
func (a *appender) take(batches []batch, work *watchdog.Work) error {
	var all batch
	for _, b := range batches {
		all.commits, all.reached, all.reply = all.commits+b.commits, max(all.reached, b.reached), all.reply || b.reply
	}
	if all.commits > 0 {
		a.crowded = all.commits > 1
	}
	for _, b := range batches {
		for r := codec.NewReader(b.messages); r.More(); {
			message := r.Bytes()
			if err := a.handle(message); err != nil {
				return err
			}
			if message[0] != commitMessage {
				continue
			}
			if all.commits--; all.commits == 0 || a.commands.pending || a.aligning.Load() > 0 {
				if err := a.pause(); err != nil {
					return err
				}
			}
		}
		work.Advance(uint64(len(b.messages)))
		if b.taken != nil {
			close(b.taken)
		}
	}
	if uint64(all.reached) > a.reached.Load() {
		work.Advance(1)
	}
	return a.passIdle(all.reached, all.reply)
}

// pause commits, and lets in a note that a flood of changes would keep waiting.
func (a *appender) pause() error {
	if err := a.commit(); err != nil {
		return err
	}
	select {
	case n := <-a.notes:
		return a.writeNote(n)
	default:
		return nil
	}
}

func (a *appender) handle(message []byte) error {
	r := codec.NewReader(message)
	switch kind := change.Kind(r.Byte()); kind {
	case change.Begin:
		r.Take(16) // the commit's place and time, which Commit repeats
		a.xid, a.begun = uint32(r.Fixed(4)), false
	case commitMessage:
		return errors.Join(a.end(readCommit(&r)), r.Err("a commit from the slot"))
	case change.Describe:
		if id := uint32(r.Fixed(4)); !bytes.Equal(a.relations[id], message) {
			return a.describe(id, message)
		}
	case change.Insert, change.Update, change.Delete, change.Truncate:
		if !a.rewound {
			return a.writeChange(message)
		}
	case 'Y', 'O': // the names of a type and of an origin
	default:
		r.Fail()
	}
	return r.Err("a message from the slot")
}

func (a *appender) describe(id uint32, message []byte) error {
	a.relations[id] = slices.Clone(message)
	delete(a.described, id)
	relation, err := change.ParseRelation(message)
	if err == nil && !a.begun {
		// A standby may have to stop here, and should first get all that came before.
		err = a.commit()
	}
	a.commands.own[id] = err == nil && relation.Schema == server.Name
	baseline := a.baseline.Load()
	if err != nil || a.rewound || a.commands.followed() || baseline == nil || baseline.Schema == nil {
		return err
	}
	if drift := baseline.Schema.Contradiction(id, relation); drift != "" {
		a.enter()
		return a.write(a.driftRecord(drift))
	}
	return nil
}

// enter writes the Begin of the transaction under way, unless that is done.
func (a *appender) enter() {
	if !a.begun {
		a.begun, a.xids = true, append(a.xids, a.xid)
		_ = a.write(change.BeginRecord(a.xid)) // the next write has the error too
	}
}

func (a *appender) end(lsn pglogrepl.LSN, at uint64) error {
	switch {
	case !a.rewound && lsn <= a.mark.LSN:
		return fmt.Errorf("the slot sent the commit at %s again", lsn)
	case !a.rewound:
		a.mark.LSN, a.mark.Time = lsn, at
		a.begin()
	case lsn == a.mark.LSN && at == a.mark.Time:
		a.rewound = false
		a.advance(lsn, lsn)
	case lsn >= a.mark.LSN:
		return a.abandon()
	}
	a.begun = false
	return nil
}

func (a *appender) abandon() error {
	return errors.Join(errors.New(restored), restart(a.journal, a.opts, restored))
}

func (a *appender) begin() {
	if !a.open {
		a.open = true
		_ = a.out.WriteByte(codec.Format) // the writer keeps its error
	}
}

func (a *appender) write(record []byte) error {
	a.begin()
	_, _ = a.out.Write(codec.AppendUint(a.out.AvailableBuffer(), uint64(len(record)))) // as above
	_, err := a.out.Write(record)
	return err
}

func (a *appender) writeChange(message []byte) (err error) {
	if a.ids, err = change.RelationIDs(a.ids[:0], message); len(a.ids) == 1 && a.commands.own[a.ids[0]] {
		return a.writeEntry(a.ids[0], message)
	}
	a.enter()
	for _, id := range a.ids {
		if err != nil || a.described[id] {
			continue
		}
		if a.described[id] = true; a.relations[id] == nil {
			return fmt.Errorf("the slot sent a change to relation %d without describing it", id)
		}
		err = a.write(a.relations[id])
	}
	if err != nil {
		return err
	}
	return a.write(message)
}

func (a *appender) commit() error {
	if !a.open {
		return nil
	}
	if err := a.out.Flush(); err != nil {
		return err
	}
	a.mark.Settled = a.unseen.add(a.journal.Head().Position, a.xids)
	at, err := a.journal.CommitDurably(a.mark.encode())
	if err != nil {
		return err
	}
	a.commands.committed(at)
	a.open, a.xids = false, nil
	clear(a.described)
	if !a.rewound {
		a.advance(a.mark.LSN, a.mark.LSN)
	}
	if a.reached.Load() <= a.confirmed.Load() {
		a.idleDue = nil
	}
	return nil
}
