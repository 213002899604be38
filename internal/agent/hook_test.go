package agent

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication"
)

func TestHookHearsPrimaryOnlyWhileWritable(t *testing.T) {
	var told standing
	for i, step := range []struct {
		status replication.Status
		want   standing
	}{
		{replication.Status{Role: ha.RoleStandby}, standing{}},
		{replication.Status{Role: ha.RoleStandby, Epoch: 1}, standing{ha.RoleStandby, 1}},
		{replication.Status{Role: ha.RoleElecting, Epoch: 1}, standing{ha.RoleElecting, 1}},
		{replication.Status{Role: ha.RolePrimary, Epoch: 2}, standing{ha.RoleElecting, 1}},
		{replication.Status{Role: ha.RolePrimary, Epoch: 2, Writable: true}, standing{ha.RolePrimary, 2}},
		{replication.Status{Role: ha.RolePrimary, Epoch: 2}, standing{roleFenced, 2}},
		{replication.Status{Role: ha.RolePrimary, Epoch: 2}, standing{roleFenced, 2}},
		{replication.Status{Role: ha.RoleStandby, Epoch: 3}, standing{ha.RoleStandby, 3}},
		{replication.Status{Role: ha.RoleStandby, Epoch: 4}, standing{ha.RoleStandby, 4}},
	} {
		told = told.next(step.status)
		require.Equal(t, step.want, told, "step %d", i)
	}
}
