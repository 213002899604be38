package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/majority"
	"github.com/replagent/replagent/internal/postgres/server"
)

// pingsPerSession is how soon a server that takes no new sessions is noticed.
const pingsPerSession = 10

// pinger finds out whether a primary's server could take a write.
type pinger struct {
	// awaited is set while commits must be waiting for a majority.
	awaited atomic.Bool

	mu    sync.Mutex
	conn  *pgx.Conn
	pings int
}

func (p *pinger) ping(ctx context.Context, opts Options) error {
	const tooManyConnections = "53300"
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pings++; p.conn == nil || p.pings%pingsPerSession == 0 {
		// A server that is full is alive, and another would fill up in the same way.
		if err := p.reconnect(ctx, opts); err != nil && (p.conn == nil || server.Code(err) != tooManyConnections) {
			p.drop()
			return err
		}
	}
	awaited := p.awaited.Load()
	// The commit waits for the disk, and so finds one that hangs or is full.
	err := server.Exec(ctx, p.conn, server.EmptyCommit)
	var setting majority.Setting
	if err == nil {
		setting, err = majority.Read(ctx, p.conn)
	}
	switch {
	case err != nil:
		p.drop()
		return fmt.Errorf("commit on the database server: %w", err)
	case awaited && p.awaited.Load() && setting.Value != setting.Ours:
		return errors.New("someone has changed synchronous_standby_names, so commits no longer wait for a majority")
	}
	return nil
}

func (p *pinger) reconnect(ctx context.Context, opts Options) error {
	db, err := opts.open(nil)
	if err != nil {
		return err
	}
	defer db.Close()
	conn, err := db.Visit(ctx)
	if err == nil {
		p.drop()
		p.conn = conn
	}
	return err
}

func (p *pinger) drop() {
	if p.conn != nil {
		server.Close(p.conn)
		p.conn = nil
	}
}

func (p *pinger) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drop()
}
