package replication

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"

	"github.com/replagent/replagent/replication/internal/wire"
)

var errSelf = errors.New("it is this very node")

// dial opens a link to a primary of the same engine.
func dial(ctx context.Context, opts Options, tuning *Tuning, address string, config *tls.Config, h hello,
) (*wire.Link, welcome, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, tuning.Handshake,
		fmt.Errorf("the handshake took over %s", tuning.Handshake))
	defer cancel()
	h.identity, h.Pace = opts.identity(), tuning.pace()
	body, err := encode(h)
	if err != nil {
		return nil, welcome{}, err
	}
	link, body, err := wire.Dial(ctx, address, config, opts.Dial, opts.Token.helloKey(), body)
	if err != nil {
		return nil, welcome{}, fmt.Errorf("connect to %s: %w", redact(address), err)
	}
	w, err := decode[welcome](body)
	switch {
	case err != nil:
	case w.Node == opts.NodeID:
		err = fmt.Errorf("%w: point follow at the primary, and never copy a data directory", errSelf)
	case w.Engine != opts.Engine:
		err = fmt.Errorf("%w: it replicates %s and this database is %s", ErrFatal, w.Engine, opts.Engine)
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

// Probe checks that a primary of the same engine and token answers at a URL,
// and returns its name. It changes nothing at either end.
func Probe(ctx context.Context, opts Options, address string, config *tls.Config) (string, error) {
	tuning := cmp.Or(opts.Tuning, DefaultTuning())
	link, w, err := dial(ctx, opts, &tuning, address, config, hello{Purpose: purposeProbe})
	if err != nil {
		return "", err
	}
	link.Close()
	return w.Name, nil
}
