package agent

import (
	"context"
	"errors"
	"net"
	"syscall"

	"github.com/replagent/replagent/internal/check"
)

// ports holds a node's listeners. Each is nil unless it is set and was free.
type ports struct{ peers, http net.Listener }

// listen opens the ports, which is also the only sure way to check them.
func (s site) listen(ctx context.Context) (ports, []check.Finding) {
	var findings []check.Finding
	open := func(key, address string) net.Listener {
		if address == "" {
			return nil
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		finding := ok(key, address+" is free")
		if errors.Is(err, syscall.EADDRINUSE) {
			finding = problem(key, address+" is already in use", "stop the program that has it, or set "+key+" to another port")
		} else if err != nil {
			finding = problem(key, err.Error(), "set "+key+" to an address of this host, with a port that this user may use")
		}
		findings = append(findings, finding)
		return listener
	}
	p := ports{peers: open("listen", s.Listen), http: open("http", s.HTTP)}
	return p, findings
}

func (p ports) close() error { return errors.Join(closeListener(p.peers), closeListener(p.http)) }

// closeListener closes a listener, if there is one and its server has not already.
func closeListener(listener net.Listener) error {
	if listener == nil {
		return nil
	}
	if err := listener.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}
