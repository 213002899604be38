package capture

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/mvcc"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

const auditFile = "inventory"

// audited is the catalog as it was at the last audit, where triggers capture schema changes.
type audited struct {
	Origin       origin
	Triggers     ddl.Capture
	Fingerprint  string
	LargeObjects bool
	Inventory    *ddl.Inventory
}

func unsettled() error { return &blockedError{"a pause in schema changes"} }

// resumeAudits says what standbys have missed, if triggers may not have been capturing all along.
func (s *surveyor) resumeAudits(ctx context.Context, last mark) (err error) {
	if s.audited, err = load[audited](s.opts, auditFile); err != nil {
		return err
	}
	var lost string
	switch was := s.audited; {
	case last.Schema == 0:
		s.audited = nil
		return s.appender.post(ctx, note{schema: rand.Uint64()>>2 | 1})
	case was == nil || was.Origin != last.Origin:
		lost = "the primary's record of its schema was lost"
	case was.Triggers != s.appender.commands.Capture:
		lost = ddl.ErrDisturbed.Error()
	default:
		return nil
	}
	s.audited = nil
	return s.lose(ctx, lost)
}

func (s *surveyor) lose(ctx context.Context, what string) error {
	s.opts.Logger.Warn("a schema change was not captured: every standby will resync", "cause", what)
	return s.appender.post(ctx, note{records: [][]byte{change.TextRecord(change.Lost, []byte(what))}, alters: true})
}

// steady returns the schema's id, once a new snapshot would see every change that it counts.
func (s *surveyor) steady(ctx context.Context) (uint64, error) {
	generation, last := s.appender.commands.generation.Load(), s.appender.commands.last.Load()
	if last == nil {
		return 0, unsettled() // its transaction is still arriving
	}
	return generation, s.appender.unseen.settled(ctx, s.db, *last)
}

// frozen calls fn under one snapshot, and fails if the schema changes meanwhile:
// the server prints definitions as they are now, whatever the snapshot.
func (s *surveyor) frozen(ctx context.Context, conn *pgx.Conn, print string, fn func() error) error {
	err := server.RepeatableRead(ctx, conn, func() error {
		if err := server.Exec(ctx, conn, impatient); err != nil {
			return err
		}
		return fn()
	})
	if after, _, failed := s.fingerprint(ctx, conn); failed == nil && after != print && !errors.Is(err, ddl.ErrDisturbed) {
		return unsettled()
	} else if err == nil {
		return failed
	}
	return err
}

// audit journals what has changed in the catalog since the last one. That is right only
// at a place that has just the commands which its snapshot saw.
func (s *surveyor) audit(ctx context.Context, work *watchdog.Work) error {
	generation, err := s.steady(ctx)
	if err != nil {
		return err
	}
	var (
		next     = &audited{Origin: s.place, Triggers: s.appender.commands.Capture}
		findings *ddl.Findings
		now      mvcc.Snapshot
	)
	if err := s.look(ctx, "audit the schema", work, func(conn *pgx.Conn) (err error) {
		if now, err = mvcc.Current(ctx, conn); err != nil || now.Equal(s.quiet) {
			return err
		}
		findings, err = s.examine(ctx, conn, next)
		return err
	}); err != nil {
		return err
	}
	if findings == nil {
		s.quiet = now
		return nil
	}
	if err := s.report(ctx, generation, next, findings, work); err != nil {
		return err
	}
	s.audited, next.Inventory = next, findings.Inventory
	if err := save(s.opts.Dir, auditFile, next); err != nil {
		return err
	}
	return s.look(ctx, "tidy the log", work, func(conn *pgx.Conn) error { return findings.Forget(ctx, conn) })
}

// examine returns nil if the catalog is as it was.
func (s *surveyor) examine(ctx context.Context, conn *pgx.Conn, next *audited) (findings *ddl.Findings, err error) {
	var before *ddl.Inventory
	for attempt := 0; attempt == 0 || (attempt == 1 && findings.Misfit); attempt++ {
		if s.unpublished != nil || attempt == 1 {
			s.unpublished = publish(ctx, conn, s.opts, true)
		}
		if next.Fingerprint, next.LargeObjects, err = s.fingerprint(ctx, conn); err != nil {
			return nil, err
		}
		if s.audited != nil {
			if before = s.audited.Inventory; s.audited.Fingerprint == next.Fingerprint && s.checked != "" {
				return nil, nil
			}
		}
		if id, err := publicationID(ctx, conn); err != nil {
			return nil, err
		} else if id != s.place.Publication {
			return nil, errPublicationChanged
		}
		if err := s.frozen(ctx, conn, next.Fingerprint, func() (err error) {
			findings, err = ddl.Audit(ctx, conn, next.Triggers, s.opts.Filter, before)
			return err
		}); err != nil {
			return nil, err
		}
	}
	s.checked = next.Fingerprint
	return findings, nil
}

func (s *surveyor) report(ctx context.Context, generation uint64, next *audited, findings *ddl.Findings, work *watchdog.Work) error {
	gained := s.audited != nil && next.LargeObjects && !s.audited.LargeObjects
	if findings.Command == nil && findings.Lost == "" && !gained {
		return nil
	}
	if err := s.catchUp(ctx, work); err != nil {
		return err
	}
	switch {
	case gained:
		s.opts.Logger.Warn("standbys stop here until they take a new copy", "cause", ErrLargeObjects.Error())
		return s.appender.post(ctx, note{records: [][]byte{change.DriftRecord("the database gained large objects, which cannot be replicated")}, alters: true})
	case findings.Lost != "":
		return s.lose(ctx, findings.Lost)
	}
	return s.appender.post(ctx, note{records: [][]byte{change.TextRecord(change.Command, findings.Command)}, alters: true, only: generation})
}

// dump returns the journal's head and the schema there, which it reads if nobody has since it changed.
func (s *surveyor) dump(ctx context.Context, work *watchdog.Work) (stream.Position, *Baseline, error) {
	if err := s.audit(ctx, work); err != nil {
		return stream.Position{}, nil, err
	}
	generation, err := s.steady(ctx)
	if err != nil {
		return stream.Position{}, nil, err
	}
	next := *s.baseline.Load()
	if err := s.look(ctx, "read the schema", work, func(conn *pgx.Conn) error {
		return s.frozen(ctx, conn, s.audited.Fingerprint, func() error {
			if next.Fingerprint == s.audited.Fingerprint && next.Schema != nil {
				return nil
			}
			return s.read(ctx, conn, &next)
		})
	}); err != nil {
		return stream.Position{}, nil, err
	}
	if err := s.catchUp(ctx, work); err != nil {
		return stream.Position{}, nil, err
	}
	head := s.appender.journal.Head().Position
	if s.appender.commands.generation.Load() != generation {
		return stream.Position{}, nil, unsettled()
	}
	next.ID = generation
	s.baseline.Store(&next)
	if err := save(s.opts.Dir, baselineFile, &next); err != nil {
		return stream.Position{}, nil, fmt.Errorf("store the schema: %w", err)
	}
	return head, &next, nil
}

// inForce returns the baseline of the journal's head. It has no schema if that has changed since it was read.
func (s *surveyor) inForce() *Baseline {
	c, b := &s.appender.commands, s.baseline.Load()
	if id := c.generation.Load(); c.followed() && id != b.ID {
		return &Baseline{ID: id}
	}
	return b
}
