package capture

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/semaphore"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/mvcc"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// surveyor finds what the slot does not carry.
type surveyor struct {
	db       *server.DB
	opts     Options
	appender *appender
	place    origin
	baseline *atomic.Pointer[Baseline]
	// resend asks for every sequence, and not only those that moved.
	resend atomic.Bool

	turn *semaphore.Weighted
	// first is set until the schema has been read once since the slot was made.
	// Standbys that are older than the slot have that schema from the last primary.
	first bool
	// unpublished is why some chosen table is not in the publication.
	unpublished error
	// checked is the fingerprint at which the publication was last seen to be complete.
	checked string
	// quiet is a snapshot at which there was nothing to do.
	quiet     mvcc.Snapshot
	sequences map[string]change.Sequence
	// sequenced is the id of the schema in which the sequences were read.
	sequenced uint64
	// audited is nil before the first audit.
	audited   *audited
	lastError string
}

func newSurveyor(db *server.DB, opts Options, a *appender, last mark) (*surveyor, error) {
	s := &surveyor{db: db, opts: opts, appender: a, baseline: &a.baseline, place: last.Origin, turn: semaphore.NewWeighted(1)}
	baseline, err := load[Baseline](opts, baselineFile)
	if baseline == nil || baseline.ID != last.Schema {
		baseline = &Baseline{}
	}
	if baseline.Schema != nil && baseline.Schema.Versions == nil {
		baseline.Fingerprint = "" // it was stored without views and the tables of extensions, and must be read again
	}
	s.first = last.Schema == 0
	s.baseline.Store(baseline)
	return s, err
}

// start journals what was missed while the agent was down. It goes before the
// backlog, of which any part may depend on it.
func (s *surveyor) start(ctx context.Context, last mark) error {
	if s.appender.commands.followed() {
		return s.resumeAudits(ctx, last)
	}
	if err := os.Remove(filepath.Join(s.opts.Dir, auditFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// A promoted database stays fenced until its schema is on record, or a change could pass unseen.
	for {
		if err := s.attempt(ctx, false); err != nil || !s.first || s.appender.journal.Head().Position.Epoch <= 1 {
			return err
		}
		if err := wake.After(ctx, retryPeriod); err != nil {
			return err
		}
	}
}

func (s *surveyor) run(ctx context.Context) error {
	for rest := tendPeriod; ; {
		if err := wake.After(ctx, rest); err != nil {
			return err
		}
		began := time.Now()
		if err := s.attempt(ctx, true); err != nil {
			return err
		}
		rest = min(max(tendPeriod, surveyRest*time.Since(began)), surveyRest*tendPeriod)
	}
}

// attempt surveys, and fails only if capture must start again. Any other
// failure must not stop the slot from being read, or WAL would pile up.
func (s *surveyor) attempt(ctx context.Context, reading bool) error {
	err := s.survey(ctx, reading, new(watchdog.Work))
	if errors.Is(err, errPublicationChanged) || errors.Is(err, ddl.ErrDisturbed) || ctx.Err() != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	if err == nil || isBlocked(err) {
		s.lastError = ""
	} else if err.Error() != s.lastError {
		s.lastError = err.Error()
		s.opts.Logger.Error("cannot check the schema and sequences", "error", err)
	}
	return nil
}

func (s *surveyor) flush(ctx context.Context, work *watchdog.Work) error {
	if err := s.catchUp(ctx, work); err != nil {
		return err
	}
	return s.survey(ctx, true, work)
}

func (s *surveyor) catchUp(ctx context.Context, work *watchdog.Work) error {
	lsn, err := Barrier(ctx, s.db)
	if err != nil {
		return err
	}
	return s.appender.await(ctx, lsn, work)
}

// survey brings the schema and the sequences into the journal. If the slot is
// being read, a schema change goes after all that was committed before it.
func (s *surveyor) survey(ctx context.Context, reading bool, work *watchdog.Work) error {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)
	if s.appender.commands.followed() {
		// The triggers have put the schema there. An audit that finds no quiet moment can wait for the next.
		if err := s.audit(ctx, work); err != nil && (!isBlocked(err) || s.audited == nil) {
			return err
		}
		return s.surveySequences(ctx, work)
	}
	var (
		next  *Baseline
		drift string
	)
	if err := s.look(ctx, "read the schema", work, func(conn *pgx.Conn) (err error) {
		next, drift, err = s.inspectIfChanged(ctx, conn)
		return err
	}); err != nil {
		return err
	}
	if next != nil {
		if err := s.adopt(ctx, next, drift, reading, work); err != nil {
			return err
		}
	}
	return s.surveySequences(ctx, work)
}

// look is DB.Do, except that being blocked does not cost the session.
func (s *surveyor) look(ctx context.Context, task string, work *watchdog.Work, fn func(*pgx.Conn) error) error {
	var blocked *blockedError
	err := s.db.Do(ctx, task, work, func(conn *pgx.Conn) error {
		err := fn(conn)
		if err != nil && !conn.IsClosed() {
			err = lockHolder(ctx, conn, 0, err)
		}
		if errors.As(err, &blocked) {
			return nil
		}
		return err
	})
	if blocked != nil {
		return blocked
	}
	return err
}

func (s *surveyor) adopt(ctx context.Context, next *Baseline, drift string, reading bool, work *watchdog.Work) error {
	if drift != "" && reading {
		if err := s.catchUp(ctx, work); err != nil {
			return err
		}
	}
	if drift != "" {
		records := [][]byte{s.appender.driftRecord(drift)}
		if s.first {
			records = nil
		}
		if err := s.appender.post(ctx, note{records: records, schema: next.ID}); err != nil {
			return err
		}
		if s.baseline.Load().ID != 0 {
			s.opts.Logger.Warn("the schema changed: standbys stop here until they take a new copy", "change", drift)
		}
	}
	s.first = false
	s.baseline.Store(next)
	return save(s.opts.Dir, baselineFile, next)
}

// origin returns the journal's head and the schema there, if it can be copied.
func (s *surveyor) origin(ctx context.Context, work *watchdog.Work) (stream.Position, *Baseline, error) {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return stream.Position{}, nil, err
	}
	defer s.turn.Release(1)
	head, baseline := s.appender.journal.Head().Position, s.baseline.Load()
	if s.appender.commands.followed() {
		var err error
		if head, baseline, err = s.dump(ctx, work); err != nil {
			return head, nil, err
		}
	}
	return head, baseline, cmp.Or(s.unpublished, baseline.obstacle())
}
