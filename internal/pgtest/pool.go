package pgtest

import (
	"errors"
	"sync"

	"github.com/stretchr/testify/require"
)

// Pool shares servers between the tests of a package, each in a database of
// its own. TestMain closes it. The zero value is ready.
//
// A test needs a server to itself if it stops it, changes its settings or
// roles, rewrites its shared catalogs, or leaves a writing transaction open: that
// holds up the creation of a slot in every database.
type Pool struct {
	mu      sync.Mutex
	servers map[string]*Server
}

// Server returns the server of that name, which the first call starts with opts.
func (p *Pool) Server(t T, name string, opts Options) *Server {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.servers[name] == nil {
		s, err := newServer(Find(t, opts.Version), opts)
		require.NoError(t, err)
		if p.servers == nil {
			p.servers = map[string]*Server{}
		}
		s.pooled, p.servers[name] = true, s
	}
	return p.servers[name]
}

// Close ends the servers and removes their files.
func (p *Pool) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var errs []error
	for _, s := range p.servers {
		errs = append(errs, s.destroy())
	}
	p.servers = nil
	return errors.Join(errs...)
}
