package capture

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

func slotName(database uint32) string { return fmt.Sprintf("%s_%d", server.Name, database) }

type slot struct {
	Usable    bool
	Lost      bool
	Confirmed pglogrepl.LSN
}

// seizeSlot returns the slot, or nil, once nothing is using it. The caller
// holds the agent's lock, so a user can only be a session left from before.
func seizeSlot(ctx context.Context, conn *pgx.Conn, work *watchdog.Work) (found *slot, err error) {
	err = patiently(ctx, work, func() error {
		var (
			s   slot
			pid *int
		)
		err := conn.QueryRow(ctx, `
			SELECT plugin = 'pgoutput' AND NOT two_phase, coalesce(wal_status, 'lost') = 'lost', coalesce(confirmed_flush_lsn, '0/0')::text,
			  CASE WHEN pg_terminate_backend(active_pid) THEN active_pid END
			FROM pg_replication_slots WHERE slot_name = `+server.SlotName+` AND database = current_database()`,
		).Scan(&s.Usable, &s.Lost, &s.Confirmed, &pid)
		switch {
		case errors.Is(err, pgx.ErrNoRows):
			return nil
		case err != nil:
			return fmt.Errorf("look at the slot: %w", err)
		case pid != nil:
			return &blockedError{fmt.Sprintf("the slot to be released by pid %d", *pid)}
		}
		found = &s
		return nil
	})
	return found, err
}

func dropSlot(ctx context.Context, conn *pgx.Conn, work *watchdog.Work) error {
	if found, err := seizeSlot(ctx, conn, work); found == nil {
		return err
	}
	if err := server.Exec(ctx, conn, `SELECT pg_drop_replication_slot(`+server.SlotName+`)`); err != nil {
		return fmt.Errorf("drop the slot: %w", err)
	}
	return nil
}

// gap says why the journal cannot go on from a slot, or returns "".
func gap(last mark, quiet *idle, now origin, flushed pglogrepl.LSN, s *slot) string {
	reached := last.LSN
	if quiet != nil && quiet.Origin == last.Origin && quiet.From == last.LSN {
		reached = quiet.To
	}
	switch was := last.Origin; {
	case was.System != now.System || was.Database != now.Database:
		return "this is another database"
	case was.Timeline != now.Timeline || flushed < last.LSN:
		return restored
	case was.Publication != now.Publication:
		return "the publication was dropped, recreated or altered"
	case s == nil:
		return "the slot was dropped"
	case s.Lost:
		return "the slot was invalidated (wal_status is lost)"
	case !s.Usable || s.Confirmed > reached:
		return "the slot was recreated or advanced by someone else"
	}
	return ""
}

const restored = "the server was restored from a backup or promoted"

func restart(journal stream.Writer, opts Options, cause string) error {
	opts.Logger.Warn("changes were missed: every standby will resync", "cause", cause)
	_, err := journal.Restart()
	return err
}

// attach returns the mark from which the slot goes on, and how far the slot
// has been confirmed. It starts afresh if there is no such mark.
func (c *Capturer) attach(ctx context.Context, sender *walsender, journal stream.Writer, work *watchdog.Work,
) (last mark, confirmed pglogrepl.LSN, err error) {
	now, flushed, err := sender.identify(ctx)
	if err != nil {
		return mark{}, 0, err
	}
	err = c.db.Do(ctx, "set up capture", work, func(conn *pgx.Conn) error {
		last, confirmed, err = c.resume(ctx, conn, journal, now, flushed, work)
		return err
	})
	if err != nil || confirmed != 0 {
		return last, confirmed, err
	}
	if last, err = c.setUp(ctx, sender, now, journal.Head().Position, work); err != nil {
		return mark{}, 0, err
	}
	_, err = journal.CommitDurably(last.encode())
	return last, last.LSN, err
}

// setUp makes the publication and a new slot, and returns the mark at which that begins.
func (c *Capturer) setUp(ctx context.Context, sender *walsender, now origin, head stream.Position, work *watchdog.Work) (first mark, err error) {
	defer c.opts.Gate.BreakWaits(ctx, c.db, slotPatience, c.opts.Logger)()
	err = c.db.Do(ctx, "set up capture", work, func(conn *pgx.Conn) error {
		if err := dropSlot(ctx, conn, work); err != nil {
			return err
		}
		// Decoding reads the publication as it was at each change, so it comes before the slot.
		if now.Publication, err = createPublication(ctx, conn, c.db.Version(), c.opts, c.inherited); err != nil {
			return err
		}
		// So do the triggers, since the slot waits for the transactions that may not have fired them.
		if _, err := ddl.Install(ctx, conn, c.opts.Filter); err != nil {
			return err
		}
		return patiently(ctx, work, func() error { return publish(ctx, conn, c.opts, false) })
	})
	if err != nil {
		return mark{}, err
	}
	defer c.db.Watch(ctx, sender.conn.PID(), "create the slot", work)()
	first = mark{Origin: now, Settled: head}
	if first.LSN, err = sender.createSlot(ctx, slotName(now.Database)); err != nil {
		return mark{}, err
	}
	c.opts.Logger.Info("slot created", "slot", slotName(now.Database), "lsn", first.LSN.String())
	return first, nil
}

// resume returns a zero LSN, and leaves the journal empty, if it cannot go on.
func (c *Capturer) resume(ctx context.Context, conn *pgx.Conn, journal stream.Writer, now origin, flushed pglogrepl.LSN,
	work *watchdog.Work,
) (mark, pglogrepl.LSN, error) {
	last, promoted, err := lastMark(c.opts, journal.Head())
	if last == nil || err != nil {
		return mark{}, 0, err
	}
	confirmed, cause, err := findGap(ctx, conn, c.opts, *last, now, flushed, work)
	switch {
	case err != nil:
		return mark{}, 0, err
	case cause != "":
		return mark{}, 0, restart(journal, c.opts, cause)
	case promoted:
		_, err = journal.CommitDurably(last.encode())
	}
	return *last, confirmed, err
}

// findGap returns how far the slot has been confirmed, or why it does not go on from a mark.
func findGap(ctx context.Context, conn *pgx.Conn, opts Options, last mark, now origin, flushed pglogrepl.LSN, work *watchdog.Work,
) (confirmed pglogrepl.LSN, cause string, err error) {
	quiet, err := load[idle](opts, idleFile)
	if err != nil {
		return 0, "", err
	}
	if now.Publication, err = publicationID(ctx, conn); err != nil {
		return 0, "", err
	}
	found, err := seizeSlot(ctx, conn, work)
	if err != nil {
		return 0, "", err
	}
	if cause := gap(last, quiet, now, flushed, found); cause != "" {
		return 0, cause, nil
	}
	return found.Confirmed, "", nil
}
