package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/semaphore"

	"github.com/replagent/replagent/internal/postgres/capture"
	"github.com/replagent/replagent/internal/postgres/majority"
	"github.com/replagent/replagent/internal/postgres/sequence"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/postgres/standby"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Engine is a database in whichever role its node has.
type Engine struct {
	opts Options
	// turn is held through each change to the database's role, fence or rule for commits.
	turn *semaphore.Weighted
	// following is set while the last side opened is a Target, whose database
	// may be one that the agent must not touch.
	following atomic.Bool
	pinger    pinger
}

var _ replication.Successor = (*Engine)(nil)

// NewEngine connects to nothing yet.
func NewEngine(opts Options) *Engine {
	opts.gate, opts.session = new(majority.Gate), server.NewSessionName()
	return &Engine{opts: opts, turn: semaphore.NewWeighted(1)}
}

// OpenSource implements replication.Engine.
func (e *Engine) OpenSource(ctx context.Context, cluster stream.ClusterID) (replication.Source, error) {
	e.following.Store(false)
	opts := e.opts
	opts.Cluster = cluster
	return OpenSource(ctx, opts)
}

// OpenTarget implements replication.Engine.
func (e *Engine) OpenTarget(ctx context.Context) (replication.Target, error) {
	e.following.Store(true)
	return OpenTarget(ctx, e.opts)
}

// Close releases what the engine holds between roles.
func (e *Engine) Close() error {
	e.pinger.close()
	return nil
}

// visit calls fn in its turn, with a session that needs no side to be open.
func (e *Engine) visit(ctx context.Context, fn func(*server.DB, *pgx.Conn) error) error {
	if err := e.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.turn.Release(1)
	db, err := e.opts.open(nil)
	if err != nil {
		return err
	}
	defer db.Close()
	conn, err := db.Visit(ctx)
	if err != nil {
		return err
	}
	defer server.Close(conn)
	return fn(db, conn)
}

// Fence implements replication.Switcher.
func (e *Engine) Fence(ctx context.Context, work *watchdog.Work) error {
	e.opts.gate.SetFenced(true)
	if e.following.Load() {
		return nil // a copy begins by fencing its database
	}
	return e.visit(ctx, func(db *server.DB, conn *pgx.Conn) error {
		if err := server.Rival(ctx, conn); err != nil {
			return err
		}
		return standby.FencePrimary(ctx, conn, db.Database(), e.opts.logger(), work)
	})
}

// Unfence implements replication.Switcher.
func (e *Engine) Unfence(ctx context.Context) error {
	return e.visit(ctx, func(db *server.DB, conn *pgx.Conn) error {
		fenced, err := standby.Fenced(ctx, conn)
		if fenced {
			err = standby.Unfence(ctx, conn, db.Database(), e.opts.logger())
		}
		if err == nil {
			e.opts.gate.SetFenced(false)
		}
		return err
	})
}

// RequireMajority implements replication.Switcher.
func (e *Engine) RequireMajority(ctx context.Context, quorum replication.Quorum) (waiting bool, err error) {
	err = e.visit(ctx, func(db *server.DB, conn *pgx.Conn) error {
		e.pinger.awaited.Store(false)
		switch err := server.Rival(ctx, conn); {
		case errors.Is(err, server.ErrClaimed) && quorum == nil:
			return nil // the setting is that agent's, and OpenSource will say so
		case err != nil:
			return err
		case quorum == nil:
			return majority.Release(ctx, conn, e.opts.Dir, e.opts.gate)
		}
		err := majority.Require(ctx, db, conn, e.opts.Dir, e.opts.gate, quorum)
		e.pinger.awaited.Store(err == nil)
		return err
	})
	return err == nil && quorum != nil, err
}

// Ping implements replication.Switcher.
func (e *Engine) Ping(ctx context.Context) error { return e.pinger.ping(ctx, e.opts) }

// change calls fn in its turn, with the database claimed.
func (e *Engine) change(ctx context.Context, fn func(*server.DB) error) error {
	if err := e.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.turn.Release(1)
	db, err := claim(ctx, e.opts, nil)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := db.Evict(ctx); err != nil {
		return err
	}
	return fn(db)
}

// Promote implements replication.Switcher.
func (e *Engine) Promote(ctx context.Context, cluster stream.ClusterID, history stream.History, work *watchdog.Work) error {
	return e.promote(ctx, cluster, history.Head().Position, false, work)
}

// Succeed implements replication.Successor.
func (e *Engine) Succeed(ctx context.Context, cluster stream.ClusterID, history stream.History, work *watchdog.Work) error {
	return e.promote(ctx, cluster, history.Head().Position, true, work)
}

// promote removes the replica's state last, so that a database without it is promoted in full.
func (e *Engine) promote(ctx context.Context, cluster stream.ClusterID, head stream.Position, planned bool, work *watchdog.Work) error {
	e.following.Store(false)
	opts := e.opts.capture()
	opts.Cluster = cluster
	return e.change(ctx, func(db *server.DB) error {
		var leaving *standby.Leaving
		if err := db.Do(ctx, "move the sequences", work, func(conn *pgx.Conn) (err error) {
			if leaving, err = standby.Leave(ctx, conn, head, opts.Logger); leaving == nil || err != nil {
				return err
			}
			return sequence.Advance(ctx, conn, planned)
		}); leaving == nil || err != nil {
			return err
		}
		if err := capture.Promote(ctx, db, opts, head, leaving.Identities, work); err != nil {
			return err
		}
		return db.Do(ctx, "remove the replica's state", work, func(conn *pgx.Conn) error { return standby.Retire(ctx, conn) })
	})
}

// Demote implements replication.Switcher. The slot is its evidence, and so goes last.
func (e *Engine) Demote(ctx context.Context, history stream.History, work *watchdog.Work) error {
	return e.change(ctx, func(db *server.DB) error {
		var joined bool
		if err := db.Do(ctx, "stop commits from waiting", work, func(conn *pgx.Conn) (err error) {
			e.pinger.awaited.Store(false)
			if joined, err = standby.Joined(ctx, conn); err != nil {
				return err
			}
			return majority.Release(ctx, conn, e.opts.Dir, e.opts.gate)
		}); err != nil {
			return err
		}
		if !joined {
			if err := e.join(ctx, db, history, work); err != nil {
				return err
			}
		}
		return db.Do(ctx, "drop the slot and the publication", work, func(conn *pgx.Conn) error { return capture.Withdraw(ctx, conn, work) })
	})
}

func (e *Engine) join(ctx context.Context, db *server.DB, history stream.History, work *watchdog.Work) error {
	if err := history.Sync(); err != nil {
		return fmt.Errorf("sync the journal: %w", err)
	}
	head := history.Head()
	account, err := capture.Audit(ctx, db, e.opts.capture(), head, work)
	if err != nil {
		return err
	}
	return db.Do(ctx, "record the replica's state", work, func(conn *pgx.Conn) error {
		return standby.Join(ctx, conn, standby.Joining{
			Position: head.Position, Difference: account.Difference, Tables: account.Tables, Identities: account.Identities,
		})
	})
}
