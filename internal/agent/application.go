package agent

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/shell"
	"github.com/replagent/replagent/replication"
)

const (
	applicationGrace = 10 * time.Second
	// drainLimit is how long the application's last commits get to reach the standbys.
	drainLimit = 5 * time.Second
)

// runApplication runs exec from when the database is ready until it exits or
// ctx ends. It runs on through changes of role: the fence refuses its writes.
func (a *Agent) runApplication(ctx context.Context) error {
	status, ok := a.until(ctx, lookInterval, func(s replication.Status) bool {
		return s.Writable || s.Role == ha.RoleStandby && s.Ready
	})
	if !ok {
		return nil
	}
	a.logger.Info("application started", "role", status.Role)
	err := shell.Command{
		Line: a.site.Exec, Env: a.environment(status), Stdout: os.Stdout, Stderr: os.Stderr, Grace: applicationGrace,
	}.Run(ctx)
	a.logger.Info("application ended")
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("the application failed: %w", err)
	}
	return nil
}

// drain lets the standbys that are following receive what has been committed.
func (a *Agent) drain(ctx context.Context) {
	status, following := a.node.Status(), 0
	for _, standby := range status.Standbys {
		if standby.Ready {
			following++
		}
	}
	if !status.Writable || ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, drainLimit)
	defer cancel()
	if err := a.node.WaitStandbys(ctx, following); err != nil {
		a.logger.Warn("stopping before the standbys have the last commits", "error", err)
	}
}
