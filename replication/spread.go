package replication

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/replagent/replagent/ha"
)

// spreadRecord shows the record to nodes that no link would bring it to: to all
// of them when an epoch begins, and on a primary to the absent ones for as long
// as they are. That is how a deposed primary learns of it, and a successor too.
func (n *Node) spreadRecord(ctx context.Context) error {
	for told := n.cluster.record().Epoch; ; {
		record := n.cluster.record()
		if record.Primary == n.self.ID || (record.Epoch != told && told != 0) {
			n.greetAbsent(ctx, record, n.tuning().Heartbeat.Timeout)
		}
		told = record.Epoch
		waiting, cancel := context.WithTimeout(ctx, n.tuning().Heartbeat.Interval)
		_ = n.cluster.changed.Until(waiting, func() bool { return n.cluster.record().Epoch != told }) // either end will do
		cancel()
		if ctx.Err() != nil {
			return nil
		}
	}
}

// greetAbsent exchanges records with every member that is not connected. It
// takes no longer than patience, or than the record's epoch lasts.
func (n *Node) greetAbsent(ctx context.Context, record ha.Record, patience time.Duration) {
	addresses := slices.Clone(record.Former)
	_, p, _ := n.roles()
	for _, m := range record.Members {
		if m.ID != n.self.ID && m.Address != "" && (p == nil || !p.connected(m.ID)) {
			addresses = append(addresses, m.Address)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	var greetings, watch sync.WaitGroup
	for _, address := range addresses {
		greetings.Go(func() {
			if link, _, err := n.dial(ctx, address, hello{Purpose: purposeProbe}); err == nil {
				link.Close()
			}
		})
	}
	watch.Go(func() {
		defer cancel()
		_ = n.cluster.changed.Until(ctx, func() bool { return n.cluster.record().Epoch != record.Epoch }) // either end will do
	})
	greetings.Wait()
	cancel()
	watch.Wait()
}
