package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
)

// Go reads the clock without libc, so no preloaded library can move it. The time
// package is built with this added instead. It takes the step from the time
// of a file, counted from stepOrigin so that it can be negative.
const (
	clockVariable = "STEPPED_CLOCK"
	stepOrigin    = 1e9
	stepSource    = `package time

import "syscall"

func step() int64 {
	var stat syscall.Stat_t
	if path, set := syscall.Getenv(%q); !set || syscall.Stat(path, &stat) != nil {
		return 0
	}
	return int64(stat.Mtim.Sec) - %d
}
`
)

var steppedBinary = sync.OnceValues(buildStepped)

// Clock is one agent's wall clock. Its monotonic clock and the machine's are left alone.
type Clock struct {
	t    T
	file string
}

// NewClock changes an agent's options so that it reads a clock of its own. The
// first call compiles everything anew, which takes a minute or two.
func NewClock(t T, opts *Options) Clock {
	t.Helper()
	c := Clock{t, filepath.Join(Dir(t), "clock")}
	require.NoError(t, os.WriteFile(c.file, nil, 0o600))
	c.Set(0)
	binary, err := steppedBinary()
	require.NoError(t, err)
	opts.Binary, opts.Env = binary, append(opts.Env, clockVariable+"="+c.file)
	return c
}

// Set puts the clock so far ahead of the machine's.
func (c Clock) Set(ahead time.Duration) {
	c.t.Helper()
	require.NoError(c.t, os.Chtimes(c.file, time.Time{}, time.Unix(stepOrigin, 0).Add(ahead)))
}

func buildStepped() (string, error) {
	dir, err := buildDir()
	if err != nil {
		return "", err
	}
	out, err := exec.Command("go", "list", "-f", "{{.Dir}}", "time").Output()
	if err != nil {
		return "", fmt.Errorf("find the time package: %w", err)
	}
	sources := strings.TrimSpace(string(out))
	original, err := os.ReadFile(filepath.Join(sources, "time.go"))
	if err != nil {
		return "", err
	}
	const reading = "func Now() Time {\n\tsec, nsec, mono := runtimeNow()\n"
	before, after, found := strings.Cut(string(original), reading)
	if !found {
		return "", errors.New("time.Now is not written as expected in this version of Go")
	}
	replace := map[string]string{}
	for name, text := range map[string]string{
		"time.go": before + reading + "\tsec += step()\n" + after,
		"step.go": fmt.Sprintf(stepSource, clockVariable, int64(stepOrigin)),
	} {
		replace[filepath.Join(sources, name)] = filepath.Join(dir, name)
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	overlay, encodeErr := json.Marshal(struct{ Replace map[string]string }{replace})
	path := filepath.Join(dir, "overlay.json")
	if err := errors.Join(err, encodeErr, os.WriteFile(path, overlay, 0o600)); err != nil {
		return "", err
	}
	return build("stepped", "CGO_ENABLED=0", "-overlay", path)
}
