package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/majority"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

const (
	tendPeriod  = time.Second
	retryPeriod = 200 * time.Millisecond
	// surveyRest is how many times its own duration the survey rests, so that a
	// huge catalog is not read without pause.
	surveyRest = 10
	// A commit that waits for a majority may hold up a new slot or a copy for this long.
	slotPatience, copyPatience = 50 * time.Millisecond, time.Second
)

// Options are the settings of a Capturer.
type Options struct {
	// Dir holds its files.
	Dir              string
	Cluster          stream.ClusterID
	Filter           schema.Filter
	SkipLargeObjects bool
	// Gate, if there is one, decides when the server hears of what is journaled.
	Gate   *majority.Gate
	Logger *slog.Logger
}

// Capturer follows one database.
type Capturer struct {
	db   *server.DB
	opts Options
	// inherited has, by table OID, the replica identities that an earlier primary replaced.
	inherited map[uint32]string

	mu      sync.Mutex
	work    *watchdog.Work // of the newest Run
	session *session       // nil unless a Run is following the database
}

// session is one unbroken run of capture.
type session struct {
	journal  stream.Writer
	appender *appender
	surveyor *surveyor
	// ctx ends with the session, and so does all that waits on it.
	ctx context.Context
}

// New returns a Capturer that has not touched the database yet.
func New(db *server.DB, opts Options) *Capturer {
	return &Capturer{db: db, opts: opts, work: new(watchdog.Work)}
}

// Run captures until ctx ends or something fails.
func (c *Capturer) Run(ctx context.Context, journal stream.Writer, started func(), work *watchdog.Work) error {
	c.publishState(work, nil)
	if err := c.db.Claim(ctx); err != nil {
		return err
	}
	sender, err := dialWalsender(ctx, c.db)
	if err != nil {
		return err
	}
	defer server.Close(sender.conn)
	last, confirmed, err := c.attach(ctx, sender, journal, work)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	s := &session{journal: journal, ctx: ctx, appender: newAppender(journal, c.opts, last, confirmed)}
	if err := s.appender.unseen.recall(ctx, journal, last.Settled, work); err != nil {
		return err
	}
	if err := c.db.Do(ctx, "set up capture", work, func(conn *pgx.Conn) error {
		triggers, err := ddl.Install(ctx, conn, c.opts.Filter)
		s.appender.follow(triggers, server.Ident(conn.Config().User))
		return err
	}); err != nil {
		return err
	}
	if s.surveyor, err = newSurveyor(c.db, c.opts, s.appender, last); err != nil {
		return err
	}
	group.Go(func() error { return s.appender.run(ctx, work) })
	group.Go(func() error { return c.tend(ctx, s) })
	group.Go(func() error {
		if err := s.surveyor.start(ctx, last); err != nil {
			return err
		}
		defer c.publishState(work, nil)
		announce := sync.OnceFunc(func() {
			group.Go(func() error { return s.surveyor.run(ctx) })
			c.publishState(work, s)
			started()
		})
		after, err := c.readBacklog(ctx, sender, s.appender.batches, announce, work)
		if err != nil {
			return err
		}
		if err := sender.start(ctx, slotName(last.Origin.Database), after); err != nil {
			return err
		}
		group.Go(func() error { return sender.report(ctx, s.appender) })
		announce()
		return sender.receive(ctx, s.appender.batches)
	})
	if err = group.Wait(); errors.Is(err, errUndecodable) {
		// The slot would fail at the same place for ever, and keep all WAL after it.
		return errors.Join(err, restart(journal, c.opts, err.Error()))
	}
	return err
}

func (c *Capturer) publishState(work *watchdog.Work, s *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.work, c.session = work, s
}

// tend notices a server that no longer answers, and forgets the transactions
// that have become visible.
func (c *Capturer) tend(ctx context.Context, s *session) error {
	for {
		if err := wake.After(ctx, tendPeriod); err != nil {
			return err
		}
		if err := c.db.Ping(ctx); err != nil {
			return err
		}
		if err := s.appender.unseen.prune(ctx, c.db); err != nil {
			return err
		}
	}
}

// during calls fn once capture is running. Until then, work waits on what capture does.
func (c *Capturer) during(ctx context.Context, work *watchdog.Work, fn func(context.Context, *session) error) error {
	return patiently(ctx, work, func() error {
		c.mu.Lock()
		s, capturing := c.session, c.work
		c.mu.Unlock()
		if s == nil {
			return &blockedError{cmp.Or(capturing.WaitingOn(), "capture on the primary to start")}
		}
		return s.within(ctx, fn)
	})
}

// within calls fn with a context that also ends when the session does.
func (s *session) within(ctx context.Context, fn func(context.Context, *session) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.ctx, func() { cancel(fmt.Errorf("capture stopped: %w", context.Cause(s.ctx))) })()
	return fn(ctx, s)
}

// Flush returns once the journal holds all that the database had committed,
// with its sequences and any change of its schema.
func (c *Capturer) Flush(ctx context.Context, work *watchdog.Work) error {
	return c.during(ctx, work, func(ctx context.Context, s *session) error { return s.surveyor.flush(ctx, work) })
}

// FlushRunning is Flush that reports to capture's own work. It fails unless
// capture is running, since a wait for that would keep its guard from firing.
func (c *Capturer) FlushRunning(ctx context.Context) error {
	c.mu.Lock()
	s, work := c.session, c.work
	c.mu.Unlock()
	if s == nil {
		return errors.New("capture is not running")
	}
	return s.within(ctx, func(ctx context.Context, s *session) error {
		return patiently(ctx, work, func() error { return s.surveyor.flush(ctx, work) })
	})
}

// Conclude is Flush, but writes every sequence and not only those that moved.
func (c *Capturer) Conclude(ctx context.Context, work *watchdog.Work) error {
	return c.during(ctx, work, func(ctx context.Context, s *session) error {
		s.surveyor.resend.Store(true)
		return s.surveyor.flush(ctx, work)
	})
}

// Current returns the journal, and the schema in force at its head.
func (c *Capturer) Current(ctx context.Context, work *watchdog.Work) (history stream.History, baseline *Baseline, err error) {
	err = c.during(ctx, work, func(_ context.Context, s *session) error {
		history, baseline = s.journal, s.surveyor.inForce()
		return nil
	})
	return history, baseline, err
}

// Generation returns the id that the schema has after all that is committed. It takes no lock.
func (c *Capturer) Generation(ctx context.Context, work *watchdog.Work) (id uint64, err error) {
	err = c.during(ctx, work, func(ctx context.Context, s *session) error {
		err := s.surveyor.catchUp(ctx, work)
		id = s.surveyor.inForce().ID
		return err
	})
	return id, err
}

// Origin returns a position from which a copy can start, and the schema there.
// Any snapshot taken afterwards sees every transaction before that position.
func (c *Capturer) Origin(ctx context.Context, work *watchdog.Work) (start stream.Position, baseline *Baseline, err error) {
	defer c.opts.Gate.BreakWaits(ctx, c.db, copyPatience, c.opts.Logger)()
	err = c.during(ctx, work, func(ctx context.Context, s *session) error {
		if err := s.surveyor.flush(ctx, work); err != nil {
			return err
		}
		if start, baseline, err = s.surveyor.origin(ctx, work); err != nil {
			return err
		}
		return patiently(ctx, work, func() error { return s.appender.unseen.settled(ctx, c.db, start) })
	})
	return start, baseline, err
}

// Barrier commits an empty transaction, which flushes every commit before it,
// and returns a place in the WAL that is after them all.
func Barrier(ctx context.Context, db *server.DB) (lsn pglogrepl.LSN, err error) {
	err = db.Use(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, server.EmptyCommit).Scan(&lsn)
	})
	if err != nil {
		return 0, fmt.Errorf("mark the WAL: %w", err)
	}
	return lsn, nil
}
