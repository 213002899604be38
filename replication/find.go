package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication/stream"
)

// way is the address at which an epoch's primary was last reached.
type way struct {
	epoch   stream.Epoch
	address string
}

// findPrimary tries each address at which the primary may be, and returns the
// first one's error if it is at none. The link lasts no longer than life.
func (s *standby) findPrimary(ctx, life context.Context, last *way) (*controlLink, error) {
	var (
		tried      []string
		first      error
		redirected bool
		onlySelf   = true
	)
	for ctx.Err() == nil {
		record := s.cluster.record()
		addresses := s.addresses(record, *last, redirected)
		i := slices.IndexFunc(addresses, func(a string) bool { return a != "" && !slices.Contains(tried, a) })
		if i < 0 {
			if first == nil || onlySelf {
				return nil, fatalError{cmp.Or(first, errors.New("this standby knows no other node: set follow"))}
			}
			return nil, first
		}
		control, w, err := s.openControl(ctx, life, addresses[i])
		if err == nil {
			*last = way{epoch: control.epoch, address: addresses[i]}
			return control, nil
		}
		if errors.Is(err, ErrFatal) {
			if s.chosen(addresses[i]) {
				return nil, err
			}
			// Something else has taken a member's address.
			err = errors.New(err.Error())
		}
		tried, redirected = append(tried, addresses[i]), redirected || w.Refusal != ""
		if first == nil || onlySelf {
			first, onlySelf = err, errors.Is(err, errSelf)
		}
	}
	return nil, context.Cause(ctx)
}

// addresses lists where to look for the primary, the likeliest first.
func (s *standby) addresses(record ha.Record, last way, redirected bool) []string {
	var addresses []string
	if last.epoch == record.Epoch {
		addresses = append(addresses, last.address)
	}
	advertised := record.Member(record.Primary).Address
	switch seated := record.Armed() && record.Member(s.self.ID).Voter; {
	case seated && len(addresses) > 0:
		// Raft would tell it of another primary, and a dial to a frozen node takes long.
		return append(addresses, advertised)
	case record.Epoch > 1:
		addresses = append(addresses, advertised)
	}
	addresses = append(addresses, s.opts.Follow...)
	// The user's own way to the first primary may be a tunnel that is meant to be used.
	if redirected || record.Armed() || len(s.opts.Follow) == 0 {
		addresses = append(addresses, advertised)
	}
	for _, m := range record.Members {
		if m.ID != s.self.ID && m.ID != record.Primary {
			addresses = append(addresses, m.Address)
		}
	}
	return addresses
}

// chosen reports whether whatever answers at an address is what the user means
// this node to follow. Once failover is armed, the settings have no such say.
func (s *standby) chosen(address string) bool {
	return slices.Contains(s.opts.Follow, address) && !s.cluster.record().Armed()
}

// join takes in the record shown by a node that this one set out to follow.
func (s *standby) join(address string, shown ha.Record) error {
	known := s.cluster.record()
	if shown.Cluster == known.Cluster {
		s.cluster.learn(shown)
		return nil
	}
	if !s.chosen(address) {
		// It may well be a member that was wiped and has founded an empty cluster.
		return fmt.Errorf("%s leads another cluster", shown.Member(shown.Primary).Name)
	}
	if err := s.checkCluster(s.replica.look(), shown.Cluster); err != nil {
		return err
	}
	return s.cluster.do(func(machine *ha.Machine, now time.Time) error { return machine.Adopt(shown, now) })
}

// checkCluster refuses to follow a cluster other than the one whose data is here.
func (s *standby) checkCluster(v view, cluster stream.ClusterID) error {
	if ours := v.cluster(); ours != "" && ours != cluster && !s.opts.Overwrite {
		return notOurs(fmt.Sprintf("it belongs to another cluster, %s, and the primary's is %s", ours, cluster))
	}
	return nil
}

var errNewEpoch = errors.New("there is a new primary")

// followEpochs gives up a link, or a dial, to a primary whose epoch is over.
func (s *standby) followEpochs(ctx context.Context) error {
	for known := s.cluster.record(); ; {
		before := known
		err := s.cluster.changed.Until(ctx, func() bool {
			known = s.cluster.record()
			return known.Epoch != before.Epoch || known.Primary != before.Primary
		})
		if err != nil {
			return err
		}
		s.mu.Lock()
		control := s.control
		s.mu.Unlock()
		if before.Cluster == known.Cluster && (!control.alive() || control.epoch != known.Epoch) {
			if control != nil {
				control.crew.end(errNewEpoch)
			}
			s.attempt.restart(errNewEpoch)
		}
	}
}
