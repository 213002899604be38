package agent

import (
	"context"

	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/verify"
)

// node is a replication.Node as commands see it.
type node struct{ *replication.Node }

func (n node) Wait(ctx context.Context, standbys int, primaryOnly bool) error {
	if primaryOnly {
		return n.WaitStandbys(ctx, standbys)
	}
	return n.WaitReplicated(ctx, standbys)
}

func (n node) Verify(ctx context.Context, repair bool) (verify.Report, error) {
	if repair {
		return n.Repair(ctx)
	}
	return n.Node.Verify(ctx)
}
