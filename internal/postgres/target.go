package postgres

import (
	"context"

	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/postgres/standby"
	"github.com/replagent/replagent/replication"
)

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
