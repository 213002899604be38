package scenario

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/replagent/replagent/integration/cluster"
	"github.com/replagent/replagent/integration/harness"
)

// clientInterval paces each client, of which a test has several.
const clientInterval = 50 * time.Millisecond

// receipt is a commit that a client saw succeed, at some time from began to ended.
type receipt struct {
	node         *cluster.Node
	note         string
	key          int64
	began, ended time.Time
	// confirmed is set once wait has said that another node holds it.
	confirmed bool
}

// receipts is what all clients of a cluster were told.
type receipts struct {
	mu       sync.Mutex
	attempts int
	all      []receipt
}

func (r *receipts) add(ctx context.Context, n *cluster.Node, db Ledger) error {
	r.mu.Lock()
	r.attempts++
	// Notes of one length make different histories of the same size.
	note := fmt.Sprintf("%s-%06d", n.Name, r.attempts)
	r.mu.Unlock()

	began := time.Now()
	key, err := db.Add(ctx, note)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.all = append(r.all, receipt{node: n, note: note, key: key, began: began, ended: time.Now()})
	return nil
}

// where returns the receipts that satisfy a condition, oldest first.
func (r *receipts) where(holds func(receipt) bool) []receipt {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.all), func(got receipt) bool { return !holds(got) })
}

// from returns a node's receipts for commits that began after a time.
func (r *receipts) from(n *cluster.Node, since time.Time) []receipt {
	return r.where(func(got receipt) bool { return got.node == n && got.began.After(since) })
}

func (r *receipts) confirm(n *cluster.Node, before time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, got := range r.all {
		r.all[i].confirmed = got.confirmed || (got.node == n && got.ended.Before(before))
	}
}

// try makes one attempt at a commit, and gives up on one that waits.
func (g *group) try(n *cluster.Node) error {
	ctx, cancel := context.WithTimeout(g.t.Context(), 2*heartbeatInterval)
	defer cancel()
	return g.receipts.add(ctx, n, g.ledgers[n])
}

// commit commits an entry on a node that takes writes, or is about to.
func (g *group) commit(n *cluster.Node) {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(g.t.Context(), harness.Patience)
	defer cancel()
	harness.Retry(g.t, "a commit on "+n.Name, func() error { return g.receipts.add(ctx, n, g.ledgers[n]) })
}

// confirm commits an entry that must survive a failover on any engine, as
// must all that the node has acknowledged before it.
func (g *group) confirm(n *cluster.Node) {
	g.t.Helper()
	g.commit(n)
	asked := time.Now()
	n.AwaitStandbys(1)
	g.receipts.confirm(n, asked)
}

// write gives each node a client that keeps trying, whatever the node's role.
func (g *group) write(nodes ...*cluster.Node) (stop func()) {
	return harness.Background(g.t, func(ctx context.Context) error {
		var clients sync.WaitGroup
		for _, n := range nodes {
			db := g.ledgers[n]
			clients.Go(func() {
				for ; ctx.Err() == nil; time.Sleep(clientInterval) {
					_ = g.receipts.add(ctx, n, db) // most nodes are meant to refuse
				}
			})
		}
		clients.Wait()
		return nil
	})
}

// awaitReceipt returns the first commit that began after a time on one of some nodes.
func (g *group) awaitReceipt(since time.Time, nodes ...*cluster.Node) receipt {
	g.t.Helper()
	var got []receipt
	harness.Until(g.t, "a client to commit", func() bool {
		got = g.receipts.where(func(r receipt) bool { return slices.Contains(nodes, r.node) && r.began.After(since) })
		return len(got) > 0
	})
	return got[0]
}
