package harness

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/testrun"
)

// Options describes one agent.
type Options struct {
	// DB is a SQLite path or a PostgreSQL URL, and empty for a witness.
	DB string
	// Name defaults to "primary" or "standby".
	Name string
	// Via is the host and port through which a standby reaches its primary,
	// such as a proxy's. The default is the primary's own.
	Via string
	// Settings override what the harness writes.
	Settings Settings
	// Fault is the value of REPLAGENT_TEST_FAULT.
	Fault string
	// Args are further arguments of run, such as --overwrite.
	Args []string
	// Env holds further variables as KEY=value.
	Env []string
	// Plain leaves the race detector out, for volumes that it makes too slow.
	Plain bool
	// Watched keeps it in an agent beside PostgreSQL, which otherwise has it only in a long run.
	// That engine's own tests run under it in any case.
	Watched bool
	// Binary is a build of the caller's own, in place of either.
	Binary string
}

// Agent is one node, through any number of starts. Its Process is the latest.
type Agent struct {
	*Process
	// Options may be changed before the next Start.
	Options Options
	// Addr is where a primary listens.
	Addr                           string
	ConfigFile, DataDir, TokenFile string

	t    T
	base Settings
	runs []*Process
}

// NewPrimary prepares a primary, which makes its token when first started.
func NewPrimary(t T, opts Options) *Agent {
	t.Helper()
	a := newAgent(t, opts, "primary")
	a.Addr, a.TokenFile = ReserveAddr(t), filepath.Join(a.DataDir, "token")
	a.base["listen"] = a.Addr
	return a
}

// NewStandby prepares a standby with a copy of the token of a primary that has been started.
func NewStandby(t T, primary *Agent, opts Options) *Agent {
	t.Helper()
	a := newAgent(t, opts, "standby")
	a.giveToken(primary.Token())
	a.base["follow"] = "wss://" + primary.Addr
	return a
}

// NewMember prepares a node that listens and has been given a token. Its
// settings say whom it follows, if anyone.
func NewMember(t T, token string, opts Options) *Agent {
	t.Helper()
	a := NewPrimary(t, opts)
	a.giveToken(token)
	return a
}

func (a *Agent) giveToken(token string) {
	a.TokenFile = filepath.Join(filepath.Dir(a.ConfigFile), "token")
	require.NoError(a.t, os.WriteFile(a.TokenFile, []byte(token+"\n"), 0o600))
	a.base["token_file"] = strconv.Quote(a.TokenFile)
}

// StartPrimary starts a primary and waits until it is ready.
func StartPrimary(t T, opts Options) *Agent {
	t.Helper()
	a := NewPrimary(t, opts)
	a.Start()
	a.AwaitReady()
	return a
}

// StartStandby starts a standby, and does not wait for its copy.
func StartStandby(t T, primary *Agent, opts Options) *Agent {
	t.Helper()
	a := NewStandby(t, primary, opts)
	a.Start()
	return a
}

func newAgent(t T, opts Options, defaultName string) *Agent {
	if opts.Name == "" {
		opts.Name = defaultName
	}
	dir := Dir(t)
	a := &Agent{t: t, Options: opts, ConfigFile: filepath.Join(dir, "replagent.yaml"), DataDir: filepath.Join(dir, "data")}
	a.base = Settings{"data_dir": strconv.Quote(a.DataDir), "log.format": "json"}
	return a
}

// Start starts a new process and returns at once.
func (a *Agent) Start() {
	a.t.Helper()
	require.False(a.t, a.Process != nil && a.Running(), "%s is already running", a.Options.Name)
	PlainBinary(a.t) // CatchUp needs it, and building it must not use up the patience of a wait.
	a.writeSettings()
	cmd := Command(a.binary(), append([]string{"run", "--config", a.ConfigFile}, a.Options.Args...)...)
	cmd.Env = append(cmd.Env, a.Options.Env...)
	if a.Options.Fault != "" {
		cmd.Env = append(cmd.Env, "REPLAGENT_TEST_FAULT="+a.Options.Fault)
	}
	run := Spawn(a.t, cmd)
	a.Process, a.runs = run, append(a.runs, run)
	a.t.Cleanup(func() {
		run.Kill()
		if a.t.Failed() {
			a.t.Logf("log of %s, pid %d:\n%s", a.Options.Name, run.PID(), testrun.Excerpt(run.Stderr()))
		}
		requireNoCrash(a.t, run.Stderr())
	})
}

// Stop sends SIGTERM and requires a clean exit.
func (a *Agent) Stop() {
	a.t.Helper()
	a.Signal(syscall.SIGTERM)
	require.Zero(a.t, a.Process.Wait().Code, "exit code of %s after SIGTERM", a.Options.Name)
}

// Reload changes settings in the file and sends SIGHUP.
func (a *Agent) Reload(changes Settings) {
	a.t.Helper()
	a.Options.Settings = a.Options.Settings.With(changes)
	a.writeSettings()
	a.Signal(syscall.SIGHUP)
}

// Retune is Reload for good settings, and returns once they are in force.
func (a *Agent) Retune(changes Settings) {
	a.t.Helper()
	const reloaded = "settings reloaded"
	before := len(a.Logged(reloaded))
	a.Reload(changes)
	a.AwaitLogged(reloaded, before+1)
}

// Token returns the text of the agent's token, once the file exists.
func (a *Agent) Token() string {
	a.t.Helper()
	var text []byte
	Retry(a.t, "the token of "+a.Options.Name, func() (err error) {
		if text, err = os.ReadFile(a.TokenFile); err != nil {
			a.requireRunning()
		}
		return err
	})
	return string(bytes.TrimSpace(text))
}

func (a *Agent) writeSettings() {
	settings := a.base.With(Settings{"name": strconv.Quote(a.Options.Name)})
	if a.Options.DB != "" {
		settings["db"] = strconv.Quote(a.Options.DB)
	}
	if a.Options.Via != "" {
		settings["follow"] = "wss://" + a.Options.Via
	}
	require.NoError(a.t, os.WriteFile(a.ConfigFile, []byte(settings.With(a.Options.Settings).YAML()), 0o600))
}

func (a *Agent) binary() string {
	if a.Options.Binary != "" {
		return a.Options.Binary
	}
	if a.Options.Plain || (strings.HasPrefix(a.Options.DB, "postgres://") && !a.Options.Watched && !testrun.Long()) {
		return PlainBinary(a.t)
	}
	return Binary(a.t)
}

func (a *Agent) requireRunning() {
	a.t.Helper()
	require.True(a.t, a.Running(), "%s has exited", a.Options.Name)
}
