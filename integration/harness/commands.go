package harness

import (
	"context"
	"fmt"
	"strconv"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/admin"
	"github.com/replagent/replagent/replication"
)

// Run runs a command, such as "check", with the agent's settings file.
func (a *Agent) Run(args ...string) Result {
	a.t.Helper()
	return a.runWith(a.binary(), args...)
}

func (a *Agent) runWith(binary string, args ...string) Result {
	a.t.Helper()
	if a.Process == nil {
		a.writeSettings()
	}
	result := Spawn(a.t, Command(binary, append(args, "--config", a.ConfigFile)...)).Wait()
	requireNoCrash(a.t, result.Stderr)
	return result
}

// Status returns what status --json prints, once the agent answers.
func (a *Agent) Status() replication.Status {
	a.t.Helper()
	return a.AwaitStatus("an answer", func(replication.Status) bool { return true })
}

// AwaitStatus returns the first status that satisfies a condition, and fails
// at once if the agent exits.
func (a *Agent) AwaitStatus(what string, holds func(replication.Status) bool) replication.Status {
	a.t.Helper()
	var status replication.Status
	Retry(a.t, what+" from "+a.Options.Name, func() (err error) {
		a.requireRunning()
		if status, err = a.askStatus(); err == nil && !holds(status) {
			return fmt.Errorf("the status is %+v", status)
		}
		return err
	})
	return status
}

// AwaitReady waits until the agent calls itself ready.
func (a *Agent) AwaitReady() replication.Status {
	a.t.Helper()
	return a.AwaitStatus("readiness", func(s replication.Status) bool { return s.Ready })
}

// CatchUp runs wait on a standby, so that all that the primary has committed is readable there.
func (a *Agent) CatchUp() {
	a.t.Helper()
	a.wait()
}

// AwaitStandbys runs wait on a primary, so that n standbys hold all that it has committed.
func (a *Agent) AwaitStandbys(n int) {
	a.t.Helper()
	a.wait("--standbys", strconv.Itoa(n))
}

func (a *Agent) wait(args ...string) {
	a.t.Helper()
	a.Status()
	// The command only asks the agent, and this binary starts several times sooner.
	result := a.runWith(PlainBinary(a.t), append([]string{"wait", "--timeout", Patience.String()}, args...)...)
	require.Zero(a.t, result.Code, "wait on %s: %s", a.Options.Name, result.Stderr)
}

// askStatus is polled, so it does what the status command does without a process.
func (a *Agent) askStatus() (replication.Status, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	return admin.Client{Dir: a.DataDir}.Status(ctx)
}
