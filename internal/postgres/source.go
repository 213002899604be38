package postgres

import (
	"context"

	"github.com/replagent/replagent/internal/postgres/capture"
	"github.com/replagent/replagent/internal/postgres/export"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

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
