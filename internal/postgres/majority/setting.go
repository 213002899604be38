package majority

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication"
)

const (
	// markerFile exists, and is empty, while the server's files may have our
	// setting. The server shows it only after a reload, which a crash may precede.
	markerFile = "majority"

	pollPeriod = 2 * time.Millisecond
	// effectPatience covers a checkpoint, during which the server may put off the change.
	effectPatience = 30 * time.Second
)

// Setting is the server's synchronous_standby_names.
type Setting struct {
	Value string
	// Ours is the value that names this database's walsender.
	Ours string
}

// Read returns the setting as a session sees it.
func Read(ctx context.Context, conn *pgx.Conn) (s Setting, err error) {
	err = conn.QueryRow(ctx, `SELECT current_setting('synchronous_standby_names'), `+server.SlotName).Scan(&s.Value, &s.Ours)
	return s, err
}

// Conflict fails if someone else has made the setting.
func (s Setting) Conflict() error {
	if s.Value == "" || s.Value == s.Ours {
		return nil
	}
	return fmt.Errorf("synchronous_standby_names is %q, and automatic failover needs it for itself", s.Value)
}

// Require returns once no commit is acknowledged until quorum holds it.
func Require(ctx context.Context, db *server.DB, conn *pgx.Conn, dir string, gate *Gate, quorum replication.Quorum) error {
	s, err := Read(ctx, conn)
	if err := errors.Join(err, s.Conflict()); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := disk.Replace(filepath.Join(dir, markerFile), nil); err != nil {
		return err
	}
	gate.set(func() { gate.quorum = quorum })
	if err := alter(ctx, conn, "SET synchronous_standby_names = "+server.Literal(s.Ours)); err != nil {
		return err
	}
	gate.set(func() { gate.probing = true })
	defer gate.set(func() { gate.probing = false })
	ctx, cancel := context.WithTimeoutCause(ctx, effectPatience,
		errors.New("commits still do not wait: take synchronous_standby_names off the server's command line"))
	defer cancel()
	for {
		if waited, err := probe(ctx, db, conn); waited || err != nil {
			return err
		}
		if err := wake.After(ctx, pollPeriod); err != nil {
			return err
		}
	}
}

// probe reports whether a commit waits. Nothing else shows that the setting is
// in force, since each process of the server takes it in when it gets round to it.
func probe(ctx context.Context, db *server.DB, watcher *pgx.Conn) (waited bool, err error) {
	conn, err := db.Visit(ctx)
	if err != nil {
		return false, err
	}
	defer server.Close(conn)
	pid, ended := conn.PgConn().PID(), make(chan error, 1)
	committing, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() { ended <- server.Exec(committing, conn, "SET synchronous_commit = on", server.EmptyCommit) }()
	for err == nil && !waited {
		select {
		case err := <-ended:
			return false, err
		case <-time.After(pollPeriod):
		}
		// A waiter does not notice a closed connection, so this goes on even if ctx has ended.
		asking, stop := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		err = watcher.QueryRow(asking, `SELECT count(pg_terminate_backend(pid)) > 0 FROM pg_stat_activity
			WHERE pid = $1 AND wait_event = 'SyncRep'`, pid).Scan(&waited)
		stop()
	}
	cancel()
	<-ended
	return waited, err
}

// Standing reports whether the agent's setting is, or may come, in force. Dir may be empty.
func Standing(ctx context.Context, conn *pgx.Conn, dir string) (bool, error) {
	s, err := Read(ctx, conn)
	if err != nil || s.Value != "" || dir == "" {
		return err == nil && s.Value == s.Ours, err
	}
	if _, err := os.Stat(filepath.Join(dir, markerFile)); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	var permitted bool // without which it was never made
	err = conn.QueryRow(ctx, `SELECT has_parameter_privilege('synchronous_standby_names', 'ALTER SYSTEM')`).Scan(&permitted)
	return permitted, err
}

// Release undoes Require without acknowledging any commit that waits, and leaves
// anyone else's setting alone. Dir may be empty.
func Release(ctx context.Context, conn *pgx.Conn, dir string, gate *Gate) error {
	standing, err := Standing(ctx, conn, dir)
	if err != nil {
		return err
	}
	if standing {
		if err := endWaiters(ctx, conn); err != nil {
			return err
		}
		if err := alter(ctx, conn, "RESET synchronous_standby_names"); err != nil {
			return err
		}
	}
	gate.set(func() { gate.quorum = nil })
	if dir == "" {
		return nil
	}
	if err := os.Remove(filepath.Join(dir, markerFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func alter(ctx context.Context, conn *pgx.Conn, action string) error {
	// ALTER SYSTEM cannot share a transaction.
	for _, statement := range []string{"ALTER SYSTEM " + action, "SELECT pg_reload_conf()"} {
		if err := server.Exec(ctx, conn, statement); err != nil {
			return fmt.Errorf("%s (`replagent check` names the privileges that this needs): %w", statement, err)
		}
	}
	return nil
}
