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
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Go reads the clock without libc, so no preloaded library can move it. The time
// package is built with this added instead. The step is in a mapped file, since
// the runtime reads the clock at places where it cannot make a system call.
const (
	clockVariable = "STEPPED_CLOCK"
	stepSource    = `package time

import (
	"syscall"
	"unsafe"
)

var step = new(int64)

func init() {
	if path, set := syscall.Getenv("` + clockVariable + `"); set {
		fd, _ := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		mapped, _ := syscall.Mmap(fd, 0, 8, syscall.PROT_READ, syscall.MAP_SHARED)
		step = (*int64)(unsafe.Pointer(&mapped[0]))
	}
}
`
)

var steppedBinary = sync.OnceValues(buildStepped)

// Clock is one agent's wall clock. Its monotonic clock and the machine's are left alone.
type Clock struct {
	step *atomic.Int64
}

// NewClock changes an agent's options so that it reads a clock of its own. The
// first call compiles everything anew, which takes a minute or two.
func NewClock(t T, opts *Options) Clock {
	t.Helper()
	file, err := os.Create(filepath.Join(Dir(t), "clock"))
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, file.Truncate(8))
	mapped, err := unix.Mmap(int(file.Fd()), 0, 8, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(mapped)) })
	binary, err := steppedBinary()
	require.NoError(t, err)
	opts.Binary, opts.Env = binary, append(opts.Env, clockVariable+"="+file.Name())
	return Clock{(*atomic.Int64)(unsafe.Pointer(&mapped[0]))}
}

// Set puts the clock so far ahead of the machine's.
func (c Clock) Set(ahead time.Duration) { c.step.Store(int64(ahead / time.Second)) }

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
		"time.go": before + reading + "\tsec += *step\n" + after,
		"step.go": stepSource,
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
