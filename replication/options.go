package replication

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/replagent/replagent/internal/journal"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/replication/stream"
)

// DefaultJournalMaxSize is used when Options.JournalMaxSize is zero.
const DefaultJournalMaxSize = 4 << 30

// Options are what every node needs.
type Options struct {
	// Name is for operators, and NodeID is what identifies the node.
	Name, NodeID string
	// Engine names the kind of database. Both ends must have the same.
	Engine string
	Token  Token
	// JournalDir belongs to this node alone.
	JournalDir     string
	JournalMaxSize int64
	// Tuning is DefaultTuning if it is zero.
	Tuning Tuning
	Logger *slog.Logger
	// Dial, if set, replaces TCP.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// PrimaryOptions configure a Primary.
type PrimaryOptions struct {
	Options
	Cluster stream.ClusterID
	Source  Source
	// Listener is closed when Run returns.
	Listener net.Listener
	// TLS is usually Token.ServerTLS, and nil behind a proxy that ends TLS.
	TLS   *tls.Config
	Fault *Fault
}

// StandbyOptions configure a Standby.
type StandbyOptions struct {
	Options
	// Follow lists URLs at which the primary may be, tried in turn.
	Follow []string
	// DialTLS is usually Token.ClientTLS.
	DialTLS *tls.Config
	Target  Target
	// Overwrite allows replacing data that is not this cluster's.
	Overwrite bool
	// Listener, if set, tells other nodes that this one is not the primary.
	Listener net.Listener
	TLS      *tls.Config
}

// node is what primaries and standbys have in common.
type node struct {
	identity identity
	key      []byte
	log      *slog.Logger
	journal  *journal.Journal
	tuned    atomic.Pointer[Tuning]
	retuned  wake.Signal
}

func (o Options) identity() identity {
	return identity{Node: o.NodeID, Name: clip(o.Name), Engine: o.Engine}
}

func (n *node) open(o Options) (err error) {
	tuning := cmp.Or(o.Tuning, DefaultTuning())
	if o.Token.Reveal() == "" || o.NodeID == "" {
		return errors.New("a node needs a token and an id")
	}
	if err := tuning.Validate(); err != nil {
		return err
	}
	n.identity, n.key, n.log = o.identity(), o.Token.helloKey(), cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	n.tuned.Store(&tuning)
	n.journal, err = journal.Open(journal.Options{
		Dir: o.JournalDir, MaxSize: cmp.Or(o.JournalMaxSize, DefaultJournalMaxSize), Logger: n.log,
	})
	return err
}

func (n *node) tuning() *Tuning { return n.tuned.Load() }

// Retune changes the settings of a running node, waits under way included.
// The tuning must pass Validate.
func (n *node) Retune(t Tuning) {
	n.tuned.Store(&t)
	n.retuned.Notify()
}

// serve accepts links until ctx ends.
func (n *node) serve(ctx context.Context, listener net.Listener, config *tls.Config,
	answer func(*wire.Link, hello) (welcome, func(context.Context)),
) error {
	server := wire.Server{
		TLS: config, Key: n.key, Logger: n.log,
		Deadline: func() time.Duration { return n.tuning().Handshake },
		Answer: func(link *wire.Link, body []byte) ([]byte, func(context.Context), error) {
			h, err := decode[hello](body)
			if err != nil {
				return nil, nil, err
			}
			w, use := answer(link, h)
			w.identity = n.identity
			body, err = encode(w)
			return body, use, err
		},
	}
	return server.Serve(ctx, listener)
}
