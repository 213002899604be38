package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
)

// profileKey holds, in a round's context, how the paths of its profiles begin.
type profileKey struct{}

// enableProfiles has the agent built with testdata/profile.go, so that the
// released program needs no hook. It must come before the first build.
func enableProfiles(t harness.T, dir string) {
	root, overlay := harness.Root(t), filepath.Join(harness.Dir(t), "overlay.json")
	text, err := json.Marshal(map[string]map[string]string{"Replace": {
		filepath.Join(root, "cmd/replagent/profile.go"): filepath.Join(root, "integration/bench/testdata/profile.go"),
	}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(overlay, text, 0o600))
	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, os.Setenv("GOFLAGS", output(t, "go", "env", "GOFLAGS")+" -overlay="+overlay))
	require.NoError(t, os.Setenv("BENCH_PROFILES", dir))
}

// profiling returns the context for a round of a contender.
func (b *bench) profiling(c contender) context.Context {
	if b.opts.profiles == "" {
		return b.ctx
	}
	name := regexp.MustCompile(`\W+`).ReplaceAllString(b.name+" "+c.name, "-")
	return context.WithValue(b.ctx, profileKey{}, filepath.Join(b.opts.profiles, name))
}

func restartProfile(t harness.T, agent *harness.Process) {
	if t.Context().Value(profileKey{}) != nil {
		agent.Signal(syscall.SIGUSR1)
	}
}

func saveProfile(t harness.T, agent *harness.Process, role string) {
	if prefix, wanted := t.Context().Value(profileKey{}).(string); wanted {
		agent.Signal(syscall.SIGUSR2)
		written := filepath.Join(filepath.Dir(prefix), fmt.Sprint(agent.PID(), ".pprof"))
		harness.Retry(t, "a profile", func() error { return os.Rename(written, prefix+"."+role+".pprof") })
	}
}
