package replication

import (
	"context"
	"fmt"
	"time"

	"github.com/replagent/replagent/replication/internal/wire"
)

func (n *Node) identity() identity {
	return identity{Member: n.self, Engine: n.opts.Kind, Record: n.cluster.record()}
}

// sameEngine reports whether two nodes can be in one cluster.
func sameEngine(a, b identity) bool {
	return a.Engine == b.Engine || a.Member.Witness || b.Member.Witness
}

// serve accepts links until ctx ends.
func (n *Node) serve(ctx context.Context) error {
	server := wire.Server{
		TLS: n.opts.TLS, Keys: n.opts.Token.helloKeys, Logger: n.log,
		Deadline: func() time.Duration { return n.tuning().Handshake },
		Answer: func(link *wire.Link, body []byte) ([]byte, func(context.Context), error) {
			h, err := decode[hello](body)
			if err != nil {
				return nil, nil, err
			}
			n.cluster.learn(h.Record)
			w := welcome{identity: n.identity()}
			use := n.answer(link, h, &w)
			body, err = encode(w)
			return body, use, err
		},
	}
	return server.Serve(ctx, n.opts.Listener)
}

// answer completes the welcome for a proved hello, and returns what is to use
// the link, if anything is.
func (n *Node) answer(link *wire.Link, h hello, w *welcome) func(context.Context) {
	_, p, _ := n.roles()
	ours := h.Record.Cluster == w.Record.Cluster
	if p != nil && !ours {
		p.meetStranger(h.Record)
	}
	switch {
	case !sameEngine(h.identity, w.identity) || h.Member.ID == n.self.ID || h.Purpose == purposeProbe:
		// The welcome shows the dialer what it has reached.
	case (h.Purpose == purposeRaft || h.Purpose == purposeFetch) && !ours:
		w.Refusal = "it is in another cluster"
	case h.Purpose == purposeRaft:
		return func(ctx context.Context) { n.receiveRaft(ctx, link) }
	case h.Purpose == purposeFetch:
		return func(ctx context.Context) { n.serveFetch(ctx, link) }
	case w.Record.Primary != n.self.ID:
		w.Refusal = fmt.Sprintf("it is not the primary, which is %q", w.Record.Member(w.Record.Primary).Name)
	default:
		return n.answerAsPrimary(link, h, w)
	}
	return nil
}

// A node that has just been chosen is dialled at once, and is worth a moment.
const startingPatience = time.Second

func (n *Node) answerAsPrimary(link *wire.Link, h hello, w *welcome) func(context.Context) {
	ctx, cancel := context.WithTimeout(context.Background(), startingPatience)
	defer cancel()
	var p *primary
	if n.recast.Until(ctx, func() bool { _, p, _ = n.roles(); return p != nil }) != nil || p.epoch != w.Record.Epoch {
		w.Refusal = "it is starting"
		return nil
	}
	return p.answer(link, h, w)
}
