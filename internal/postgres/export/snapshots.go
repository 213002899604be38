package export

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/capture"
	"github.com/replagent/replagent/internal/postgres/mvcc"
	"github.com/replagent/replagent/internal/postgres/server"
)

const (
	// The server ends a holder that is not pinged, should the agent freeze.
	holderTimeout = "5min"
	holderPing    = time.Minute
	pingTimeout   = 10 * time.Second
)

// held is a snapshot that other sessions can import for as long as its own lasts.
type held struct {
	mvcc.Snapshot
	// name is what imports it, and text what pg_current_snapshot then prints.
	name, text          string
	conn                *pgx.Conn
	taken, used, pinged time.Time
}

// snapshots are those of one copy.
type snapshots struct {
	db *server.DB
	// admit fails if the copy cannot use a snapshot that has just been taken.
	admit func(context.Context) error

	mu  sync.Mutex
	all []*held
	// newest is nil once it is lost, since an older one must not take its place.
	newest *held
}

// get returns the snapshot that is wanted if it is still held, and otherwise
// one that is at least as new as any that the copy has used.
func (s *snapshots) get(ctx context.Context, wanted mvcc.Snapshot) (*held, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if i := slices.IndexFunc(s.all, func(h *held) bool { return h.Equal(wanted) }); i >= 0 {
		s.all[i].used = now
		return s.all[i], nil
	}
	if s.newest == nil || now.Sub(s.newest.taken) > ageLimit {
		h, err := take(ctx, s.db)
		if err != nil {
			return nil, fmt.Errorf("export a snapshot: %w", err)
		}
		switch err := s.admit(ctx); {
		case err == nil:
			s.newest, s.all = h, append(s.all, h)
		case s.newest != nil && errors.Is(err, errNewSchema):
			// No later one will do, so this one is kept for as long as the copy reads under it.
			server.Close(h.conn)
			s.newest.taken = now
		default:
			server.Close(h.conn)
			return nil, err
		}
	}
	s.newest.used = now
	return s.newest, nil
}

func take(ctx context.Context, db *server.DB) (h *held, err error) {
	conn, err := db.Connect(ctx, server.Settings{"idle_in_transaction_session_timeout": holderTimeout})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			server.Close(conn)
		}
	}()
	h = &held{conn: conn, taken: time.Now(), pinged: time.Now()}
	if err := server.Exec(ctx, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"); err != nil {
		return nil, err
	}
	if h.Snapshot, err = mvcc.Current(ctx, conn); err != nil {
		return nil, err
	}
	if err := conn.QueryRow(ctx, "SELECT pg_export_snapshot(), pg_current_snapshot()::text").Scan(&h.name, &h.text); err != nil {
		return nil, err
	}
	// It may see an asynchronous commit, which a crash must not undo once a standby has its rows.
	_, err = capture.Barrier(ctx, db)
	return h, err
}

// lose forgets a snapshot that can no longer be imported.
func (s *snapshots) lose(h *held) { s.drop(func(other *held) bool { return other == h }) }

func (s *snapshots) close() { s.drop(func(*held) bool { return true }) }

// tend keeps the snapshots alive, and ends those that nothing has read under for too long.
func (s *snapshots) tend(ctx context.Context, now time.Time) {
	s.drop(func(h *held) bool {
		if now.Sub(h.used) > idleLimit {
			return true
		}
		if now.Sub(h.pinged) < holderPing {
			return false
		}
		ctx, cancel := context.WithTimeout(ctx, pingTimeout)
		defer cancel()
		h.pinged = now
		return h.conn.Ping(ctx) != nil
	})
}

func (s *snapshots) drop(gone func(*held) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, func(h *held) bool {
		if !gone(h) {
			return false
		}
		if server.Close(h.conn); s.newest == h {
			s.newest = nil
		}
		return true
	})
}
