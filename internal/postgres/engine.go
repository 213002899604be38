package postgres

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/capture"
	"github.com/replagent/replagent/internal/postgres/export"
	"github.com/replagent/replagent/internal/postgres/majority"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/postgres/standby"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Options are the settings of the engine.
type Options struct {
	// URL names the database. Dir is the engine's own folder.
	URL, Dir string
	// Cluster is known only on a primary.
	Cluster stream.ClusterID
	// Include and Exclude are patterns that choose a primary's tables.
	Include, Exclude []string
	// SkipLargeObjects lets a database that has them be replicated without them.
	SkipLargeObjects bool
	// Overwrite lets a standby replace data that is not its own, or that it could not keep up to date.
	Overwrite bool
	// AutoFailover has Check look at all that automatic failover needs.
	AutoFailover bool
	Logger       *slog.Logger

	// An Engine shares these between its sides: the rule for confirming commits,
	// and the name by which it knows its own sessions.
	gate    *majority.Gate
	session string
}

func (o Options) open(settings server.Settings) (*server.DB, error) {
	named := server.Settings{"application_name": o.session}
	maps.Copy(named, settings)
	return server.Open(o.URL, named)
}

func (o Options) filter() schema.Filter { return schema.Filter{Include: o.Include, Exclude: o.Exclude} }

func (o Options) logger() *slog.Logger {
	if o.Logger == nil {
		return slog.New(slog.DiscardHandler)
	}
	return o.Logger
}

func (o Options) capture() capture.Options {
	return capture.Options{
		Dir: o.Dir, Cluster: o.Cluster, Filter: o.filter(), SkipLargeObjects: o.SkipLargeObjects, Gate: o.gate, Logger: o.logger(),
	}
}

// claim takes the database's lock. If the server is down, the first use takes it.
func claim(ctx context.Context, opts Options, settings server.Settings) (*server.DB, error) {
	if err := errors.Join(opts.filter().Validate(), os.MkdirAll(opts.Dir, 0o700)); err != nil {
		return nil, err
	}
	db, err := opts.open(settings)
	if err != nil {
		return nil, err
	}
	if err := db.Claim(ctx); err != nil && !server.Unreachable(err) {
		db.Close()
		return nil, err
	}
	return db, nil
}

// Source is a primary's database.
type Source struct {
	*export.Exporter
	db       *server.DB
	capturer *capture.Capturer
	filter   schema.Filter
	stop     context.CancelFunc
	stopped  chan struct{}
}

var _ replication.Source = (*Source)(nil)

// OpenSource claims a database as a primary's. Capture sets it up.
func OpenSource(ctx context.Context, opts Options) (*Source, error) {
	db, err := claim(ctx, opts, nil)
	if err != nil {
		return nil, err
	}
	s := &Source{db: db, capturer: capture.New(db, opts.capture()), filter: opts.filter(), stopped: make(chan struct{})}
	s.Exporter = export.New(db, s.capturer)
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(s.stopped)
		s.Run(ctx)
	}()
	return s, nil
}

// Capture appends the database's commits to the journal until ctx ends.
func (s *Source) Capture(ctx context.Context, journal stream.Writer, started func(), work *watchdog.Work) error {
	return s.capturer.Run(ctx, journal, started, work)
}

// Flush returns once the journal holds all that the database had committed.
func (s *Source) Flush(ctx context.Context) error { return s.capturer.FlushRunning(ctx) }

// Close ends the snapshots and the connections. The slot stays.
func (s *Source) Close() error {
	s.stop()
	<-s.stopped
	s.db.Close()
	return nil
}

// Target is a standby's database.
type Target struct {
	*standby.Target
	db *server.DB
}

var _ replication.Target = (*Target)(nil)

// OpenTarget claims a database as a standby's, and changes nothing in it yet.
func OpenTarget(ctx context.Context, opts Options) (*Target, error) {
	db, err := claim(ctx, opts, standby.Settings())
	if err != nil {
		return nil, err
	}
	target, err := standby.New(db, standby.Options{Dir: opts.Dir, Overwrite: opts.Overwrite, Logger: opts.logger()})
	if err != nil {
		db.Close()
		return nil, err
	}
	return &Target{target, db}, nil
}

// Close ends the connections.
func (t *Target) Close() error {
	t.Target.Close()
	t.db.Close()
	return nil
}

// Detach undoes all that an agent put in a database, as a primary or as a
// standby. It fails while an agent is running there.
func Detach(ctx context.Context, opts Options) error {
	db, err := server.Open(opts.URL, nil)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := db.Evict(ctx); err != nil {
		return err
	}
	return db.Use(ctx, func(conn *pgx.Conn) error {
		if err := majority.Release(ctx, conn, opts.Dir, new(majority.Gate)); err != nil {
			return err
		}
		if err := capture.Detach(ctx, conn, opts.capture()); err != nil {
			return err
		}
		if err := standby.Detach(ctx, conn, db.Database()); err != nil && !errors.Is(err, standby.ErrForeignSchema) {
			return fmt.Errorf("remove the replica's state: %w", err)
		}
		return nil
	})
}

// Identity returns a stable name for a database that is safe in a file name and
// holds no secret. It does not connect.
func Identity(url string) (string, error) {
	db, err := server.Open(url, nil)
	if err != nil {
		return "", err
	}
	defer db.Close()
	return db.Identity(), nil
}
