package postgres

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"

	"github.com/replagent/replagent/internal/postgres/capture"
	"github.com/replagent/replagent/internal/postgres/majority"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication/stream"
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
