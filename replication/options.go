package replication

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"

	"github.com/replagent/replagent/internal/disk"
)

// DefaultJournalMaxSize is used when Options.JournalMaxSize is zero.
const DefaultJournalMaxSize = 4 << 30

// Options configure a Node.
type Options struct {
	// Name is for operators. What identifies a node is a random id in Dir.
	Name string
	// Engine is nil on a witness. Kind names its kind of database, which must be
	// the same on every node that has one.
	Engine Engine
	Kind   string
	Token  Token
	// Dir holds the journal and the cluster's record, and is this node's alone.
	Dir            string
	JournalMaxSize int64
	// Tuning is DefaultTuning if it is zero.
	Tuning Tuning
	Logger *slog.Logger

	// Follow lists URLs at which a member may be found. A node that has never
	// run and follows nobody founds a cluster. From then on Dir decides its role.
	Follow []string
	// DialTLS is called for each connection, and is usually Token.ClientTLS.
	DialTLS func() *tls.Config
	// Dial, if set, replaces TCP.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Overwrite allows replacing data that is not this cluster's.
	Overwrite bool

	// Listener is needed by a primary and by a voter, and is closed when Run
	// returns. Advertise is the URL at which others reach it.
	Listener  net.Listener
	Advertise string
	// TLS is usually Token.ServerTLS, and nil behind a proxy that ends TLS.
	TLS *tls.Config

	// Voter makes this node a voting member. A witness always is.
	Voter bool
	// AutoFailover, on a primary, arms failover once there are three voters. It
	// then stays armed, whatever any node's options say.
	AutoFailover bool

	// Fault is for tests.
	Fault *Fault

	files disk.FS // holds Dir
}

func (o Options) witness() bool { return o.Engine == nil }

func (o Options) validate() error {
	_, switches := o.Engine.(Switcher)
	switch {
	case o.Token.Reveal() == "" || o.Dir == "":
		return errors.New("a node needs a token and a folder")
	case (o.Voter || o.witness()) && (o.Listener == nil || o.Advertise == ""):
		return errors.New("a voter needs to listen, and to advertise where")
	case (o.Voter || o.AutoFailover) && !o.witness() && !switches:
		return errors.New("failover needs an engine that is a Switcher")
	case len(o.Advertise) > maxLabel || len(o.Name) > maxLabel:
		return errors.New("a name or an address is over 200 bytes")
	}
	return o.Tuning.Validate()
}

// maxLabel keeps a full record small enough for a hello.
const maxLabel = 200
