package agent

import (
	"context"
	"errors"

	"github.com/replagent/replagent/internal/admin"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/verify"
)

// node is a primary or a standby.
type node interface {
	admin.Node
	Run(ctx context.Context) error
	Retune(replication.Tuning)
}

type primary struct{ *replication.Primary }

func (p primary) Wait(ctx context.Context, standbys int) error { return p.WaitStandbys(ctx, standbys) }

func (primary) Verify(context.Context, bool) (verify.Report, error) {
	return verify.Report{}, errors.New("this agent is the primary: run verify on a standby, which compares itself with it")
}

type standby struct{ *replication.Standby }

func (s standby) Wait(ctx context.Context, _ int) error { return s.Standby.Wait(ctx) }

func (s standby) Verify(ctx context.Context, repair bool) (verify.Report, error) {
	if repair {
		return s.Repair(ctx)
	}
	return s.Standby.Verify(ctx)
}
