package pgtest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/testrun"
)

// Superuser is the role that owns every scratch server.
const Superuser = "postgres"

const (
	// patience bounds each start and stop. It is generous, since a loaded
	// machine must not fail a test.
	patience = 2 * time.Minute
	// Ports come from below the range that kernels give to outgoing
	// connections, so that none takes the port of a stopped server.
	lowestPort, portCount = 12000, 18000
	portAttempts          = 10
)

// defaultSettings make a server quick and ready for logical decoding. A test
// that crashes only the server loses nothing to fsync=off, and tears no page.
const defaultSettings = `
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
wal_level = logical
max_connections = 300
max_wal_senders = 64
max_replication_slots = 64
fsync = off
full_page_writes = off
wal_init_zero = off
dynamic_shared_memory_type = mmap
timezone = UTC
log_line_prefix = '%m [%p] %q%a %u@%d '
`

// Durable is the settings that give a server the writes and syncs of one in production.
const Durable = "fsync = on\nfull_page_writes = on\nwal_init_zero = on"

// Options describe a server. The zero value is the usual one.
type Options struct {
	// Version is a major version, or 0 for the default.
	Version int
	// Settings are lines of postgresql.conf, such as "wal_level = replica".
	Settings []string
	// Parent is the directory in which the server's own is made. Default: TMPDIR.
	Parent string
}

// Server is a scratch PostgreSQL server. Its databases may be used from many
// goroutines, but only one may stop and start it.
type Server struct {
	Programs Programs
	// Dir is the data directory.
	Dir string
	// Port is on 127.0.0.1, and stays the same across restarts.
	Port int
	// Password is that of Superuser.
	Password string

	process   *exec.Cmd // nil while stopped
	exited    chan struct{}
	databases atomic.Int64
	pooled    bool
}

// Start starts a server that ends with the test.
func Start(t T, opts Options) *Server {
	t.Helper()
	s, err := newServer(Find(t, opts.Version), opts)
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("PostgreSQL %d on port %d logged:\n%s", s.Programs.Version, s.Port, s.excerpt())
		}
		require.NoError(t, s.destroy())
	})
	return s
}

func newServer(programs Programs, opts Options) (_ *Server, err error) {
	s := &Server{Programs: programs}
	if s.Dir, err = os.MkdirTemp(opts.Parent, "pgtest-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.destroy())
		}
	}()
	if err := programs.newDataDir(s.Dir); err != nil {
		return nil, err
	}
	password, err := os.ReadFile(filepath.Join(s.Dir, passwordFile))
	if err != nil {
		return nil, err
	}
	s.Password = string(password)
	conf := defaultSettings + strings.Join(opts.Settings, "\n") + "\n"
	if err := os.WriteFile(filepath.Join(s.Dir, "postgresql.conf"), []byte(conf), 0o600); err != nil {
		return nil, err
	}
	for range portAttempts {
		s.Port = lowestPort + rand.IntN(portCount)
		if err = s.start(); err == nil {
			return s, nil
		}
		if !strings.Contains(err.Error(), "Address already in use") {
			break
		}
	}
	return nil, err
}

// Addr returns the host and port.
func (s *Server) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.Port)) }

// Start starts a stopped server, and returns once it accepts connections.
func (s *Server) Start(t T) {
	t.Helper()
	require.Nil(t, s.process, "the server is running")
	require.NoError(t, s.start())
}

// Stop shuts the server down as `pg_ctl stop -m fast` does, and fails the
// test if something keeps it from ending.
func (s *Server) Stop(t T) {
	t.Helper()
	require.NoError(t, s.stop(syscall.SIGINT))
}

// Crash ends the server with no checkpoint, so that it next starts with recovery.
func (s *Server) Crash(t T) {
	t.Helper()
	require.NoError(t, s.stop(syscall.SIGQUIT))
}

// Restart is Stop and then Start.
func (s *Server) Restart(t T) {
	t.Helper()
	s.Stop(t)
	s.Start(t)
}

// ResetWAL runs pg_resetwal with the given options on a stopped server.
func (s *Server) ResetWAL(t T, options ...string) {
	t.Helper()
	require.NoError(t, run(s.Programs.serverCommand(s.Dir, "pg_resetwal", append(options, ".")...)))
}

// Snapshot restarts the server to copy its files, as a snapshot of its disk
// would. Calling rewind restarts it from that copy.
func (s *Server) Snapshot(t T) (rewind func()) {
	t.Helper()
	saved := s.Dir + ".saved"
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(saved)) })
	s.Stop(t)
	require.NoError(t, os.CopyFS(saved, os.DirFS(s.Dir)))
	s.Start(t)
	return func() {
		t.Helper()
		require.NoError(t, errors.Join(s.destroy(), os.Rename(saved, s.Dir), os.Chmod(s.Dir, 0o700), handOver(s.Dir)))
		s.Start(t)
	}
}

// Log returns all that the server has logged.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.logFile())
	return string(text)
}

func (s *Server) logFile() string { return filepath.Join(s.Dir, "server.log") }

func (s *Server) excerpt() string { return testrun.Excerpt(s.Log()) }

func (s *Server) start() error {
	log, err := os.OpenFile(s.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := s.Programs.serverCommand(s.Dir, "postgres", "-D", s.Dir, "-p", strconv.Itoa(s.Port))
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // The log says why it ended.
		close(exited)
	}()
	deadline := time.After(patience)
	for !s.ready() {
		select {
		case <-exited:
			s.process = nil
			return fmt.Errorf("the server ended as it started:\n%s", s.excerpt())
		case <-deadline:
			return fmt.Errorf("the server is not ready after %s:\n%s", patience, s.excerpt())
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}

// ready reads the pid file as pg_ctl does. Trying the port instead could
// reach a stranger that holds it.
func (s *Server) ready() bool {
	const pidLine, statusLine = 0, 7
	text, _ := os.ReadFile(filepath.Join(s.Dir, "postmaster.pid"))
	lines := strings.Split(string(text), "\n")
	return len(lines) > statusLine && lines[pidLine] == strconv.Itoa(s.process.Process.Pid) &&
		strings.TrimSpace(lines[statusLine]) == "ready"
}

func (s *Server) stop(signal syscall.Signal) error {
	if s.process == nil {
		return nil
	}
	if err := s.process.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-s.exited:
		s.process = nil
		return nil
	case <-time.After(patience):
		return fmt.Errorf("the server is still running %s after the signal %q", patience, signal)
	}
}

func (s *Server) destroy() error {
	return errors.Join(s.stop(syscall.SIGQUIT), os.RemoveAll(s.Dir))
}
