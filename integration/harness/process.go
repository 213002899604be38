package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/replagent/replagent/internal/testrun"
)

// Process is a child that cannot outlive the test.
type Process struct {
	t      T
	cmd    *exec.Cmd
	output string
	exited chan struct{}
}

// Result is what a finished process left.
type Result struct {
	// Code is the exit code, and -1 after a fatal signal.
	Code           int
	Stdout, Stderr string
}

// Spawn starts cmd, keeping whichever of its outputs is not already directed.
func Spawn(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, output: Dir(t), exited: make(chan struct{})}
	stdout, stderr := p.create("stdout"), p.create("stderr")
	defer func() { _, _ = stdout.Close(), stderr.Close() }()
	if cmd.Stdout == nil {
		cmd.Stdout = stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = stderr
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL

	started := make(chan error)
	go func() {
		defer close(p.exited)
		// The death signal follows the thread that forked, not the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // ProcessState says the same.
		}
	}()
	require.NoError(t, <-started)
	t.Cleanup(p.Kill)
	return p
}

// Command prepares replagent with the given arguments, in an environment
// without the caller's own settings.
func Command(binary string, args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "REPLAGENT_") })
	// The race runtime would otherwise linger for a second at each exit.
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// Run runs replagent to its end.
func Run(t T, args ...string) Result {
	t.Helper()
	result := Spawn(t, Command(Binary(t), args...)).Wait()
	requireNoCrash(t, result.Stderr)
	return result
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends sig to the running process.
func (p *Process) Signal(sig syscall.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(sig))
}

// Freeze sends SIGSTOP, and returns once every thread stands still. On a loaded
// machine some run on for a while after the signal.
func (p *Process) Freeze() {
	p.t.Helper()
	p.Signal(syscall.SIGSTOP)
	Retry(p.t, "the process to stop", func() error {
		return unix.Waitid(unix.P_PID, p.PID(), new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
	})
}

// Thaw sends SIGCONT.
func (p *Process) Thaw() {
	p.t.Helper()
	p.Signal(syscall.SIGCONT)
}

// Kill sends SIGKILL, unless the process has exited, and waits for its end.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Wait waits for the process to exit.
func (p *Process) Wait() Result {
	p.t.Helper()
	return p.WaitFor(2 * Patience)
}

// WaitFor is Wait with a limit of the caller's.
func (p *Process) WaitFor(limit time.Duration) Result {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(limit):
		require.FailNow(p.t, "the process did not exit", "%s after %s:\n%s", p.cmd, limit, testrun.Excerpt(p.Stderr()))
	}
	return Result{Code: p.cmd.ProcessState.ExitCode(), Stdout: p.Stdout(), Stderr: p.Stderr()}
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.read("stdout") }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.read("stderr") }

func (p *Process) create(name string) *os.File {
	file, err := os.Create(filepath.Join(p.output, name))
	require.NoError(p.t, err)
	return file
}

func (p *Process) read(name string) string {
	text, err := os.ReadFile(filepath.Join(p.output, name))
	require.NoError(p.t, err)
	return string(text)
}
