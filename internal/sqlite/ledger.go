package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

const (
	hashesFile = "hashes"
	// The hashes are saved once the journal has grown by their own length and
	// by saveBytes, but no more than once a savePause. Until then the journal
	// is kept, however small its limit.
	saveBytes = 256 << 10
	savePause = time.Second
)

// ledger is the primary's record of what it has captured: the journal, and the
// page hashes at its head. After an error it must be opened again.
type ledger struct {
	path    string
	journal stream.Writer
	logger  *slog.Logger

	// table is nil while the hashes at the head are not known.
	table *page.Table
	// last is the journal's last mark, and zero if it has none.
	last page.Mark
	// open is set while table is ahead of the journal's head.
	open   bool
	record []byte

	saves   chan snapshot
	saved   stream.Position
	savedAt time.Time
}

type snapshot struct {
	position stream.Position
	table    *page.Table
}

// openLedger loads the saved hashes and brings them up to the journal's head,
// unless the side before left those in memory.
func openLedger(ctx context.Context, opts Options, journal stream.Writer, left *handover, work *watchdog.Work) (*ledger, error) {
	l := &ledger{path: filepath.Join(opts.Dir, hashesFile), journal: journal, logger: opts.Logger, saves: make(chan snapshot)}
	head := journal.Head()
	if head.Mark != nil {
		var err error
		if l.last, err = page.ParseMark(head.Mark); err != nil {
			return nil, fmt.Errorf("%w: read the journal: %w", replication.ErrFatal, err)
		}
	}
	if left != nil {
		l.table = left.table
		return l, nil
	}
	switch err := l.recoverTable(ctx, head.Position, work); {
	case err == nil, errors.Is(err, fs.ErrNotExist) && head.Mark == nil:
	case errors.Is(err, errNewer):
		return nil, fmt.Errorf("%w: %w", replication.ErrFatal, err)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, errCorrupt), errors.Is(err, errMismatch), outOfReach(err):
		l.logger.Warn("the saved page hashes are lost", "cause", err)
	default:
		return nil, fmt.Errorf("load the page hashes: %w", err)
	}
	return l, nil
}

func (l *ledger) recoverTable(ctx context.Context, head stream.Position, work *watchdog.Work) error {
	var table *page.Table
	saved, err := load(l.path, func(at point, r io.Reader) (err error) {
		table, err = page.ReadTable(r, at.State)
		return err
	})
	if err != nil {
		return err
	}
	l.journal.Keep(saved.Position)
	var decoder page.Decoder
	want := saved.State
	err = walk(ctx, l.journal, saved.Position, head, work, func(t transaction, body io.Reader) error {
		want = t.mark.State
		return replay(ctx, table, &decoder, t, body, work, nil)
	})
	if err != nil {
		return err
	}
	if table.State() != want {
		return errMismatch
	}
	l.table, l.saved = table, saved.Position
	return nil
}

// adopt takes hashes that were not reached through the journal. Unless they
// are those of its head, no standby can follow, and the history begins again.
func (l *ledger) adopt(table *page.Table, mark page.Mark) error {
	known := l.last.State != page.State{} || l.table != nil
	if mark.State != l.last.State {
		if known {
			l.logger.Warn("cannot work out what changed in the database: standbys will compare theirs and copy the difference")
			if _, err := l.journal.Restart(); err != nil {
				return err
			}
		}
		if err := l.commit(mark); err != nil {
			return err
		}
	}
	l.table, l.saved = table, l.journal.Head().Position
	return l.save(snapshot{position: l.saved, table: table})
}

// write adds a page to the open transaction.
func (l *ledger) write(n page.Number, data []byte) error {
	l.open = true
	l.record = page.AppendRecord(l.record[:0], n, data)
	_, err := l.journal.Write(l.record)
	return err
}

func (l *ledger) commit(mark page.Mark) error {
	l.open = true
	if _, err := l.journal.Commit(mark.Encode()); err != nil {
		return err
	}
	l.last, l.open = mark, false
	return nil
}

func (l *ledger) head() point {
	return point{Position: l.journal.Head().Position, State: l.table.State()}
}

// offerSave hands the hashes to the saver, if they are due and it is idle.
func (l *ledger) offerSave(now time.Time) {
	if l.open || now.Sub(l.savedAt) < savePause {
		return
	}
	head := l.journal.Head().Position
	if !l.saved.IsZero() && head.Offset-l.saved.Offset < max(saveBytes, 8*stream.Offset(l.table.Pages())) {
		return
	}
	l.savedAt = now
	select {
	case l.saves <- snapshot{position: head, table: l.table.Clone()}:
		l.saved = head
	default:
	}
}

// runSaver saves hashes off the capture loop, which must not wait for the disk.
func (l *ledger) runSaver(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case s := <-l.saves:
			if err := l.save(s); err != nil {
				return err
			}
		}
	}
}

func (l *ledger) save(s snapshot) error {
	if err := l.journal.Sync(); err != nil {
		return err
	}
	if err := store(l.path, point{Position: s.position, State: s.table.State()}, s.table.WriteHashes); err != nil {
		return err
	}
	l.journal.Keep(s.position)
	return nil
}

// close discards the transaction that is half written, or else may save the
// hashes, which spares the next start a replay.
func (l *ledger) close(save bool) error {
	if l.open {
		return l.journal.Abort()
	}
	if head := l.journal.Head().Position; l.table != nil && head != l.saved && (save || l.saved.IsZero()) {
		return l.save(snapshot{position: head, table: l.table})
	}
	return nil
}
