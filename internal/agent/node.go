package agent

import (
	"context"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/verify"
)

// node is a replication.Node as commands see it.
type node struct{ *replication.Node }

func (n node) Wait(ctx context.Context, standbys int) error {
	if n.Status().Role == ha.RolePrimary {
		return n.WaitStandbys(ctx, standbys)
	}
	return n.Node.Wait(ctx)
}

func (n node) Verify(ctx context.Context, repair bool) (verify.Report, error) {
	if repair {
		return n.Repair(ctx)
	}
	return n.Node.Verify(ctx)
}
