package standby

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/restore"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Settings are those of every session that writes to a standby.
func Settings() server.Settings {
	return server.Settings{
		"session_replication_role": "replica", // holds off triggers and foreign keys
		"synchronous_commit":       "off",
		"check_function_bodies":    "off",
		// So that an index build ends with the agent that asked for it.
		"client_connection_check_interval": "1s",
	}
}

// Options are the settings of a Target.
type Options struct {
	// Dir holds what is set aside.
	Dir string
	// Overwrite asks for a new copy of a replica that had stopped before this run.
	Overwrite bool
	Logger    *slog.Logger
}

// Target is a standby's database.
type Target struct {
	db    *server.DB
	opts  Options
	aside *aside

	history stream.History
	state   *state
	stream  *replayer
	basis   basis
	// renew is set from the first Recover that sees the database to the next
	// copy, if Overwrite is set and the replica had stopped.
	renew, recovered bool
	// unchecked is set once a row has failed a CHECK that it passed on the primary.
	unchecked bool

	mu      sync.Mutex
	loading *loading
}

// New returns a Target that has not touched the database yet.
func New(db *server.DB, opts Options) (*Target, error) {
	aside, err := openAside(opts.Dir)
	return &Target{db: db, opts: opts, aside: aside}, err
}

// Close ends the session that applies changes.
func (t *Target) Close() {
	if t.stream != nil {
		t.stream.close()
		t.stream = nil
	}
}

// SetAside lists the files of data that copies have replaced.
func (t *Target) SetAside() []replication.SetAside { return t.aside.list() }

// Recover finds out what the database holds.
func (t *Target) Recover(ctx context.Context, history stream.History, work *watchdog.Work) (holding replication.Holding, err error) {
	t.Close()
	t.history, t.loading = history, nil
	if err := t.db.Evict(ctx); err != nil {
		return holding, err
	}
	err = t.db.Do(ctx, "read the replica's state", work, func(conn *pgx.Conn) error {
		t.state, holding, err = inspect(ctx, conn)
		return err
	})
	if errors.Is(err, ErrForeignSchema) {
		return holding, fmt.Errorf("%w: %w", replication.ErrFatal, err)
	} else if err != nil {
		return holding, err
	}
	if !t.recovered {
		t.recovered, t.renew = true, t.opts.Overwrite && holding.Contents == replication.Replica && t.state.stopped != ""
	}
	if t.renew {
		holding.Contents, holding.Detail = replication.Diverged, t.state.stopped
	}
	return holding, nil
}

// Inspect says what a database holds, and changes nothing. For a replica that
// has stopped, the detail says why.
func Inspect(ctx context.Context, conn *pgx.Conn) (replication.Holding, error) {
	_, holding, err := inspect(ctx, conn)
	return holding, err
}

func inspect(ctx context.Context, conn *pgx.Conn) (*state, replication.Holding, error) {
	s, err := readState(ctx, conn)
	switch {
	case errors.Is(err, codec.ErrDamaged):
		return nil, replication.Holding{Contents: replication.Foreign, Detail: err.Error()}, nil
	case err != nil:
		return nil, replication.Holding{}, err
	case s == nil:
		holding := replication.Holding{Contents: replication.Empty}
		if holding.Detail, err = restore.Contents(ctx, conn); holding.Detail != "" {
			holding.Contents = replication.Foreign
		}
		return nil, holding, err
	case !s.copying && strings.HasPrefix(s.stopped, divergedPrefix):
		return s, replication.Holding{Contents: replication.Diverged, Position: s.position, Detail: s.stopped}, nil
	case !s.copying && strings.HasPrefix(s.stopped, resyncDue):
		return s, replication.Holding{Contents: replication.Diverged, Position: s.position, Detail: strings.TrimPrefix(s.stopped, resyncDue)}, nil
	case !s.copying:
		return s, replication.Holding{Contents: replication.Replica, Position: s.position, Detail: s.stopped}, nil
	}
	cursor, err := readCursor(ctx, conn)
	if errors.Is(err, codec.ErrDamaged) {
		return s, replication.Holding{Contents: replication.Diverged, Position: s.position, Detail: err.Error()}, nil
	}
	return s, replication.Holding{Contents: replication.Partial, Cursor: cursor}, err
}
