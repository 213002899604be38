package admin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

const socketName = "admin.sock"

// throughDir calls use with a short name for the socket in dir. A socket's
// address holds only 107 bytes, so it goes by way of a descriptor of dir.
func throughDir[T any](dir string, use func(address string) (T, error)) (T, error) {
	var result T
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
		result, err = use(fmt.Sprintf("/proc/self/fd/%d/%s", fd, socketName))
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err // The short name would mean nothing to the reader.
	}
	if err != nil {
		return result, fmt.Errorf("socket %s: %w", filepath.Join(dir, socketName), err)
	}
	return result, nil
}

// Listen creates the socket in place of any that a killed agent left. The
// caller must hold the data directory's lock until it has closed the listener.
func Listen(ctx context.Context, dir string) (net.Listener, error) {
	path := filepath.Join(dir, socketName)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// The file takes the socket's mode when it is bound, so it is never open to others.
	config := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) error {
		var chmodErr error
		err := conn.Control(func(fd uintptr) { chmodErr = unix.Fchmod(int(fd), 0o600) })
		return errors.Join(err, chmodErr)
	}}
	inner, err := throughDir(dir, func(address string) (net.Listener, error) {
		return config.Listen(ctx, "unix", address)
	})
	if err != nil {
		return nil, err
	}
	// By then the short name may stand for another directory.
	inner.(*net.UnixListener).SetUnlinkOnClose(false)
	return listener{inner, path}, nil
}

type listener struct {
	net.Listener
	path string
}

func (l listener) Close() error {
	if err := l.Listener.Close(); err != nil {
		return err
	}
	return os.Remove(l.path)
}

func dial(ctx context.Context, dir string) (net.Conn, error) {
	return throughDir(dir, func(address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	})
}
