package postgres

import (
	"context"

	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
)

// Engine is a database in whichever role its node has.
type Engine struct{ opts Options }

// NewEngine connects to nothing yet.
func NewEngine(opts Options) *Engine { return &Engine{opts: opts} }

// OpenSource implements replication.Engine.
func (e *Engine) OpenSource(ctx context.Context, cluster stream.ClusterID) (replication.Source, error) {
	opts := e.opts
	opts.Cluster = cluster
	return OpenSource(ctx, opts)
}

// OpenTarget implements replication.Engine.
func (e *Engine) OpenTarget(ctx context.Context) (replication.Target, error) {
	return OpenTarget(ctx, e.opts)
}

// Close releases what the engine holds between roles.
func (*Engine) Close() error { return nil }
