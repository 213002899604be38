package harness

import (
	"fmt"
	"net"
	"syscall"

	"github.com/stretchr/testify/require"
)

// ReserveAddr returns a loopback address that is this test's until it ends,
// however often a server on it restarts. A socket that is bound but not
// listening keeps the kernel from handing the port out, and still lets a
// server with SO_REUSEADDR listen there.
func ReserveAddr(t T) string {
	t.Helper()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	require.NoError(t, syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	require.NoError(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(fd)
	require.NoError(t, err)
	inet, ok := bound.(*syscall.SockaddrInet4)
	require.True(t, ok)
	return fmt.Sprintf("127.0.0.1:%d", inet.Port)
}

// Listening reports whether a server listens at a reserved address.
func Listening(t T, addr string) bool {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
