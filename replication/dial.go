package replication

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication/internal/wire"
)

var errSelf = errors.New("it is this very node")

// dial opens a link to another node, and takes in the record that it shows.
// With a refusal it still returns the welcome.
func (n *Node) dial(ctx context.Context, address string, h hello) (*wire.Link, welcome, error) {
	h.identity = n.identity()
	link, w, err := dial(ctx, n.opts, n.tuning(), address, h)
	if h.Purpose != purposeControl { // which first has a database to protect
		n.cluster.learn(w.Record)
	}
	return link, w, err
}

func dial(ctx context.Context, opts Options, tuning *Tuning, address string, h hello) (*wire.Link, welcome, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, tuning.Handshake,
		fmt.Errorf("the handshake took over %s", tuning.Handshake))
	defer cancel()
	h.Pace = tuning.pace()
	body, err := encode(h)
	if err != nil {
		return nil, welcome{}, err
	}
	var config *tls.Config
	if opts.DialTLS != nil {
		config = opts.DialTLS()
	}
	link, body, err := wire.Dial(ctx, address, config, opts.Dial, opts.Token.helloKeys()[0], body)
	if err != nil {
		return nil, welcome{}, fmt.Errorf("connect to %s: %w", redact(address), err)
	}
	w, err := decode[welcome](body)
	switch {
	case err != nil:
	case w.Member.ID == h.Member.ID:
		err = fmt.Errorf("%w: point follow at the primary, and never copy a data directory", errSelf)
	case !sameEngine(h.identity, w.identity):
		err = fatalError{fmt.Errorf("it replicates %s and this database is %s", w.Engine, h.Engine)}
	case w.Refusal != "":
		err = errors.New(w.Refusal)
	}
	if err != nil {
		link.Close()
		return nil, w, fmt.Errorf("follow %s: %w", redact(address), err)
	}
	return link, w, nil
}

// redact drops the parts of a URL that may hold a secret.
func redact(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "an invalid URL"
	}
	u.User, u.RawQuery = nil, ""
	return u.String()
}

// Probe checks that a node of the same engine and token answers at a URL, and
// returns the name of its primary. It changes nothing at either end. Of the
// options it needs the token, the kind, which is empty for a witness, and how to dial.
func Probe(ctx context.Context, opts Options, address string) (string, error) {
	tuning := cmp.Or(opts.Tuning, DefaultTuning())
	h := hello{Purpose: purposeProbe, identity: identity{Member: ha.Member{Witness: opts.Kind == ""}, Engine: opts.Kind}}
	link, w, err := dial(ctx, opts, &tuning, address, h)
	if err != nil {
		return "", err
	}
	link.Close()
	if w.Record.Primary == "" {
		return "", fmt.Errorf("%s is a standby that has not found its primary yet", redact(address))
	}
	return w.Record.Member(w.Record.Primary).Name, nil
}
