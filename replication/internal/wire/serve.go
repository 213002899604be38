package wire

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

const (
	// maxStrangers bounds the connections that have yet to authenticate. The
	// oldest makes way for a new one, so that silent ones lock nobody out.
	maxStrangers   = 256
	maxHeaderBytes = 16 << 10
)

// Server accepts links. It serves nothing but the handshake, at any path, so
// that a proxy may put it under a prefix.
type Server struct {
	// TLS is nil behind a proxy that ends it.
	TLS *tls.Config
	// Keys returns the keys that are good at the moment.
	Keys func() [][]byte
	// Deadline is the time that a connection has to authenticate.
	Deadline func() time.Duration
	// Answer gets a proved hello. It returns the welcome, and a function that
	// uses the link until its context ends. That function is called even if
	// the welcome could not be sent, with a link that is closed.
	Answer func(link *Link, hello []byte) (welcome []byte, use func(context.Context), err error)
	Logger *slog.Logger

	mu        sync.Mutex
	strangers []stranger
	stopped   bool
	handlers  sync.WaitGroup
}

type stranger struct {
	socket *socket
	expiry *time.Timer
}

type socketKey struct{}

// Serve accepts links until ctx ends, closes the listener, and returns once
// every link is closed.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	listener = strangerListener{Listener: listener, server: s}
	if s.TLS != nil {
		listener = tls.NewListener(listener, s.TLS)
	}
	server := &http.Server{ // each connection has a deadline of its own, from its accept
		Handler:        http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.handle(ctx, w, r) }),
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       slog.NewLogLogger(s.Logger.Handler(), slog.LevelDebug),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if secured, ok := conn.(*tls.Conn); ok {
				conn = secured.NetConn()
			}
			return context.WithValue(ctx, socketKey{}, conn)
		},
	}
	server.SetKeepAlivesEnabled(false)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	err := server.Serve(listener)
	if ctx.Err() != nil {
		err = nil
	}

	cancel()
	s.mu.Lock()
	s.stopped = true
	for len(s.strangers) > 0 {
		s.evictOldest()
	}
	s.mu.Unlock()
	s.handlers.Wait()
	return err
}

func (s *Server) handle(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	sock, ok := r.Context().Value(socketKey{}).(*socket)
	s.mu.Lock()
	if ok = ok && !s.stopped; ok {
		s.handlers.Add(1)
		defer s.handlers.Done()
	}
	s.mu.Unlock()
	if !ok {
		return
	}
	defer s.forget(sock)

	upgrader := websocket.Upgrader{Error: func(w http.ResponseWriter, _ *http.Request, status int, _ error) {
		w.WriteHeader(status)
	}}
	ws, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		s.Logger.Debug("not a link", "address", r.RemoteAddr, "error", err)
		return
	}
	link := newLink(ws, sock)
	defer link.Close()
	defer link.CloseWith(ctx)()

	var use func(context.Context)
	err = link.Admit(s.Keys(), func(hello []byte) (welcome []byte, err error) {
		welcome, use, err = s.Answer(link, hello)
		return welcome, err
	})
	s.forget(sock)
	if err != nil {
		s.Logger.Debug("handshake failed", "address", r.RemoteAddr, "error", err)
		link.Close()
	}
	if use != nil {
		use(ctx)
	}
}

// meet puts a new connection under the deadline.
func (s *Server) meet(sock *socket) {
	expiry := time.AfterFunc(s.Deadline(), func() {
		s.forget(sock)
		_ = sock.Close()
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.strangers) == maxStrangers {
		s.evictOldest()
	}
	s.strangers = append(s.strangers, stranger{socket: sock, expiry: expiry})
}

func (s *Server) evictOldest() {
	s.strangers[0].expiry.Stop()
	_ = s.strangers[0].socket.Close()
	s.strangers = slices.Delete(s.strangers, 0, 1)
}

// forget lifts the deadline.
func (s *Server) forget(sock *socket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.strangers = slices.DeleteFunc(s.strangers, func(x stranger) bool {
		if x.socket == sock {
			x.expiry.Stop()
		}
		return x.socket == sock
	})
}

type strangerListener struct {
	net.Listener
	server *Server
}

func (l strangerListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	sock := &socket{Conn: conn}
	l.server.meet(sock)
	return sock, nil
}
