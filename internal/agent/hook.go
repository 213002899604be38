package agent

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/shell"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
)

const (
	hookLimit = 30 * time.Second
	hookGrace = time.Second
	// maxHookOutput is how much of a hook's output is logged.
	maxHookOutput = 2 << 10
	// lookInterval is how often status is read for what no signal announces.
	lookInterval = 100 * time.Millisecond
)

// roleFenced is told to a hook in place of primary while writes are refused, so
// that a script which looks only at the role never draws clients to such a node.
const roleFenced ha.Role = "fenced"

// standing is what a hook is told.
type standing struct {
	role  ha.Role
	epoch stream.Epoch
}

// next returns what to tell a hook that was last told s.
func (s standing) next(status replication.Status) standing {
	switch {
	case status.Epoch == 0: // It has not found its cluster yet.
		return s
	case status.Role != ha.RolePrimary || status.Writable:
		return standing{status.Role, status.Epoch}
	case s.role == ha.RolePrimary:
		return standing{roleFenced, status.Epoch}
	}
	return s // It is on its way to taking writes.
}

// tellRoles runs on_role_change, one at a time. Changes during a run become one
// further run, since telling of a role that is already over would do harm.
func (a *Agent) tellRoles(ctx context.Context) {
	for told := (standing{}); ; {
		status, ok := a.until(ctx, time.Second, func(s replication.Status) bool { return told.next(s) != told })
		if !ok {
			return
		}
		told = told.next(status)
		status.Role = told.role

		var output head
		limited, cancel := context.WithTimeoutCause(ctx, hookLimit, fmt.Errorf("it took over %s", hookLimit))
		err := shell.Command{
			Line: a.site.OnRoleChange, Env: a.environment(status), Stdout: &output, Stderr: &output, Grace: hookGrace,
		}.Run(limited)
		cancel()
		details := []any{"role", told.role, "epoch", told.epoch, slog.String("output", strings.TrimSpace(string(output)))}
		if err != nil {
			a.logger.Error("on_role_change failed", append(details, "error", err)...)
		} else {
			a.logger.Info("on_role_change ran", details...)
		}
	}
}

// until returns the first status that satisfies a condition, or false when ctx
// ends. It looks at each change of role, and at the given interval.
func (a *Agent) until(ctx context.Context, interval time.Duration, holds func(replication.Status) bool) (replication.Status, bool) {
	for ctx.Err() == nil {
		changed := a.node.RoleChanged()
		if status := a.node.Status(); holds(status) {
			return status, true
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(interval):
		}
	}
	return replication.Status{}, false
}

// environment is that of a user's command. With it, `replagent status` and
// `replagent wait` find this agent.
func (a *Agent) environment(s replication.Status) []string {
	// The service manager's socket and watchdog are the agent's alone.
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "NOTIFY_SOCKET=") || strings.HasPrefix(v, "WATCHDOG_")
	})
	return append(inherited, "REPLAGENT_ROLE="+string(s.Role), fmt.Sprint("REPLAGENT_EPOCH=", s.Epoch),
		"REPLAGENT_NAME="+s.Name, "REPLAGENT_PRIMARY="+strings.ReplaceAll(s.Primary, "\x00", ""), "REPLAGENT_DATA_DIR="+a.site.DataDir)
}

// head keeps the beginning of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), maxHookOutput-len(*h))]...)
	return len(p), nil
}
