package admin

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication"
)

type fakeNode struct {
	Node
	status replication.Status
	wait   func(ctx context.Context, standbys int) error
}

func (n fakeNode) Status() replication.Status { return n.status }

func (n fakeNode) Wait(ctx context.Context, standbys int, _ bool) error { return n.wait(ctx, standbys) }

func never(ctx context.Context, _ int) error {
	<-ctx.Done()
	return ctx.Err()
}

func serve(t *testing.T, dir string, node Node) (stop func()) {
	t.Helper()
	listener, err := Listen(t.Context(), dir)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- Serve(ctx, listener, node) }()
	stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(t, <-done)
	})
	t.Cleanup(stop)
	return stop
}

func at(dir string) func() Client { return func() Client { return Client{dir} } }

func TestSocketIsPrivateAndWorksUnderALongPath(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("d", 200))
	require.NoError(t, os.Mkdir(dir, 0o755))
	socket := filepath.Join(dir, socketName)
	require.NoError(t, os.WriteFile(socket, nil, 0o644), "as if left by a killed agent")
	_, err := Client{dir}.Status(t.Context())
	require.ErrorIs(t, err, ErrNoAgent)

	stop := serve(t, dir, fakeNode{status: replication.Status{Name: "a"}})
	status, err := Client{dir}.Status(t.Context())
	require.NoError(t, err)
	require.Equal(t, "a", status.Name)
	info, err := os.Stat(socket)
	require.NoError(t, err)
	require.Equal(t, os.ModeSocket|0o600, info.Mode())

	stop()
	require.NoFileExists(t, socket)
}

func TestWaitOutlastsAStartAndARestart(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not-yet")
	looks, done := make(chan struct{}, 1), make(chan error, 1)
	find := func() Client {
		select {
		case looks <- struct{}{}:
		default:
		}
		return Client{dir}
	}
	go func() { done <- Waiter{Find: find, Standbys: 2, Timeout: time.Hour}.Wait(t.Context()) }()
	<-looks
	<-looks

	require.NoError(t, os.Mkdir(dir, 0o700))
	asked := make(chan int, 2)
	stop := serve(t, dir, fakeNode{wait: func(ctx context.Context, n int) error {
		asked <- n
		return never(ctx, n)
	}})
	require.Equal(t, 2, <-asked)
	stop()

	serve(t, dir, fakeNode{wait: func(_ context.Context, n int) error {
		asked <- n
		return nil
	}})
	require.NoError(t, <-done)
	require.Len(t, asked, 1, "only the second agent can have ended the wait")
}

func TestTimeoutSaysWhatItWaitedOn(t *testing.T) {
	dir := t.TempDir()
	waiter := Waiter{Find: at(dir), Timeout: 50 * time.Millisecond}
	require.EqualError(t, waiter.Wait(t.Context()), "timed out after 50ms: no agent is running with data directory "+dir)

	serve(t, dir, fakeNode{wait: never, status: replication.Status{
		Name: "b", Role: ha.RoleStandby, State: replication.StateCopying, WaitingOn: "a lock", LastError: "refused",
		Copy: replication.CopyStatus{DoneBytes: 1 << 20, TotalBytes: 4 << 20},
	}})
	require.EqualError(t, waiter.Wait(t.Context()),
		"timed out after 50ms: standby b is copying, with 1.0 MiB of 4.0 MiB copied, waiting on a lock (last error: refused)")
}

func TestWaitPassesOnARefusal(t *testing.T) {
	dir := t.TempDir()
	serve(t, dir, fakeNode{
		status: replication.Status{Role: ha.RoleStandby},
		wait:   func(context.Context, int) error { return errors.New("it cannot") },
	})
	require.EqualError(t, Waiter{Find: at(dir)}.Wait(t.Context()), "it cannot")
	require.ErrorIs(t, Waiter{Find: at(dir), PrimaryOnly: true}.Wait(t.Context()), ErrNotPrimary)
}
