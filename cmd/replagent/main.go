package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/replagent/replagent/internal/admin"
	"github.com/replagent/replagent/internal/config"
	"github.com/replagent/replagent/internal/terminal"
)

// The exit codes beside 0.
const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	// A second signal ends a process that the first could not.
	context.AfterFunc(ctx, stop)

	root := newRoot()
	// Cobra's own errors are all about usage, and come before a command starts.
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return
	}
	printError(os.Stderr, err)
	if !started {
		fmt.Fprintf(os.Stderr, "See `%s --help`.\n", cmd.CommandPath())
	}
	if _, inSettings := errors.AsType[*config.Error](err); inSettings || !started || errors.Is(err, admin.ErrNotPrimary) {
		os.Exit(exitUsage)
	}
	os.Exit(exitFailure)
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "replagent",
		Short: "Keep live replicas of SQLite and PostgreSQL databases",
		Example: `  replagent demo
  replagent run --db app.db --listen 0.0.0.0:7400
  replagent run --db app.db --follow wss://a:7400 --token-file token`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newRun(), newDemo(), newCheck(), newStatus(), newWait(), newVerify(), newPromote(), newRemove(),
		newRestore(), newDetach(), newToken(), newVersion())

	// Left alone, cobra answers an unknown shell with its help and exit code 0.
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			cmd.RunE = func(*cobra.Command, []string) error { return usageError("name a shell: bash, fish, powershell or zsh") }
		}
	}
	return root
}

func usageError(problem string) error { return &config.Error{Problem: problem} }

// printError gives each of several joined errors a line.
func printError(w io.Writer, err error) {
	for line := range strings.Lines(err.Error()) {
		if line = strings.TrimSpace(line); line != "" {
			fmt.Fprintln(w, "replagent:", terminal.Clean(line))
		}
	}
}
