package demo

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/replagent/replagent/replication"
)

const (
	maxEvents = 256
	// maxTail is how many lines explain an agent's exit.
	maxTail = 5
	// maxSetbacks is how many logged errors mean that the story will not end well.
	maxSetbacks = 8
	stopLimit   = 10 * time.Second
)

// event is a line of an agent's log.
type event struct {
	Message   string            `json:"msg"`
	Address   string            `json:"address"`
	Cause     replication.Cause `json:"cause"`
	DoneBytes int64             `json:"done_bytes"`
	Error     string            `json:"error"`
}

// process is one agent.
type process struct {
	program, name, dataDir string
	args, env              []string
	events                 chan event
}

func newProcess(program, name, db string, args []string, env ...string) *process {
	dataDir := db + ".replagent"
	// The user's own settings are for the user's own agent.
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "REPLAGENT_") })
	return &process{
		program: program, name: name, dataDir: dataDir,
		args:   append([]string{"run", "--name", name, "--db", db, "--data-dir", dataDir, "--log-format", "json"}, args...),
		env:    append(inherited, env...),
		events: make(chan event, maxEvents),
	}
}

// run runs the agent until ctx ends. It is an error for it to exit sooner, or
// to keep failing: an agent tries for ever, and a demo must not.
func (p *process) run(ctx context.Context) error {
	running, giveUp := context.WithCancel(ctx)
	defer giveUp()
	cmd := exec.CommandContext(running, p.program, p.args...)
	cmd.Env, cmd.WaitDelay = p.env, stopLimit
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	// Ctrl-C is for the demo to handle, and a killed demo takes its agents with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("start the %s: %w", p.name, err)
	}

	var tail []string
	setbacks := 0
	for lines := bufio.NewScanner(log); lines.Scan(); {
		tail = append(tail[max(len(tail)-maxTail+1, 0):], lines.Text())
		var e event
		if json.Unmarshal(lines.Bytes(), &e) != nil {
			continue
		}
		if e.Error != "" {
			if setbacks++; setbacks == maxSetbacks {
				giveUp()
			}
		}
		select {
		case p.events <- e:
		default: // Nobody follows this agent's log any more.
		}
	}
	err = cmd.Wait()
	if ctx.Err() != nil {
		return nil
	}
	if running.Err() != nil {
		err = errors.New("it keeps failing")
	}
	return errors.Join(fmt.Errorf("the %s has stopped, and its log ends:\n%s", p.name, strings.Join(tail, "\n")), err)
}

// await returns the next event with one of the messages.
func (p *process) await(ctx context.Context, messages ...string) (event, error) {
	for {
		select {
		case <-ctx.Done():
			return event{}, ctx.Err()
		case e := <-p.events:
			if slices.Contains(messages, e.Message) {
				return e, nil
			}
		}
	}
}
