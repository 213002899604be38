package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const program = "/bin/sh"

// keeper leads the command's process group, and kills it when its input ends,
// which the kernel sees to even after a SIGKILL of the agent. A parent-death
// signal would reach only the first process.
const keeper = `trap '' HUP INT TERM; echo; read -r _; kill -KILL 0`

// Command is a line for /bin/sh.
type Command struct {
	Line           string
	Env            []string
	Stdout, Stderr io.Writer
	// Grace is the time between SIGTERM and SIGKILL.
	Grace time.Duration
}

// Run runs the command until it exits, or stops it when ctx ends and then
// returns the cause. What it left running in its process group is killed.
func (c Command) Run(ctx context.Context) error {
	group, killGroup, err := startGroup()
	if err != nil {
		return fmt.Errorf("start a process group: %w", err)
	}
	defer killGroup()

	// Its processes inherit one end of this pipe, so the other shows when all
	// have gone. The shell may go at once while they are still tidying up.
	gone, alive, err := os.Pipe()
	if err != nil {
		return err
	}
	defer gone.Close()
	cmd := exec.Command(program, "-c", c.Line)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = c.Env, c.Stdout, c.Stderr, []*os.File{alive}
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true, Pgid: group}, c.Grace
	if err := errors.Join(cmd.Start(), alive.Close()); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case err := <-exited:
		if errors.Is(err, exec.ErrWaitDelay) {
			return nil // It succeeded, and only what it left behind holds its output open.
		}
		return err
	case <-ctx.Done():
	}

	// Whatever fails here, the SIGKILL follows.
	deadline := time.Now().Add(c.Grace)
	_ = syscall.Kill(-group, syscall.SIGTERM)
	_ = gone.SetReadDeadline(deadline)
	_, _ = io.Copy(io.Discard, gone)
	select {
	case <-exited:
	case <-time.After(time.Until(deadline)):
		_, _ = syscall.Kill(-group, syscall.SIGKILL), cmd.Process.Kill()
		<-exited
	}
	return context.Cause(ctx)
}

// startGroup starts a keeper, and returns once it is at its post.
func startGroup() (id int, kill func(), err error) {
	cmd := exec.Command(program, "-c", keeper)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, inErr := cmd.StdinPipe() // cmd keeps it open until Wait
	ready, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return 0, nil, err
	}
	if err := cmd.Start(); err != nil {
		return 0, nil, err
	}
	// Until Wait the keeper's id cannot go to another process.
	kill = func() { _, _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), cmd.Wait() }
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		kill()
		return 0, nil, err
	}
	return cmd.Process.Pid, kill, nil
}
