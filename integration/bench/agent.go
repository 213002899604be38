package main

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
)

// startListening starts a primary and returns when a user would start the
// standby: once the primary has printed the command for it.
func startListening(t harness.T, primary *harness.Agent) {
	primary.Start()
	spinUntil(t, "the primary to listen", func() bool {
		require.True(t, primary.Running(), "the primary has exited")
		return harness.Listening(t, primary.Addr)
	})
}

// timeCommand runs a command that must succeed against an agent.
func timeCommand(t harness.T, agent *harness.Agent, args ...string) time.Duration {
	return timed(func() {
		cmd := harness.Command(harness.PlainBinary(t), append(args, "--config", agent.ConfigFile)...)
		result := harness.Spawn(t, cmd).WaitFor(spinLimit)
		require.Zero(t, result.Code, result.Stdout+result.Stderr)
	})
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}
