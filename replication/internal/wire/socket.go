package wire

import (
	"bufio"
	"net"
	"sync"
	"sync/atomic"
)

// readBuffer lets one system call fetch several TLS records.
const readBuffer = 128 << 10

// socket is the connection beneath TLS. Bytes are noticed here, since a TLS
// record on a slow link can take long to become a message, and it is closed
// here, since closing TLS writes to the peer.
type socket struct {
	net.Conn
	onBytes atomic.Pointer[func()]
	reader  *bufio.Reader // set once the peer is authenticated

	mu     sync.Mutex
	corked bool
	held   []byte
}

func (s *socket) Read(p []byte) (n int, err error) {
	if s.reader != nil {
		n, err = s.reader.Read(p)
	} else {
		n, err = s.Conn.Read(p)
	}
	if notice := s.onBytes.Load(); n > 0 && notice != nil {
		(*notice)()
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	if !s.corked {
		s.mu.Unlock()
		return s.Conn.Write(p)
	}
	defer s.mu.Unlock()
	s.held = append(s.held, p...)
	return len(p), nil
}

// together makes all that write writes one system call. Calls must not overlap.
func (s *socket) together(write func() error) error {
	s.mu.Lock()
	s.corked, s.held = true, s.held[:0]
	s.mu.Unlock()
	err := write()
	s.mu.Lock()
	s.corked = false
	held := s.held
	s.mu.Unlock()
	if err == nil {
		_, err = s.Conn.Write(held)
	}
	return err
}
