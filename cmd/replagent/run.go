package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/replagent/replagent/internal/agent"
	"github.com/replagent/replagent/internal/config"
	"github.com/replagent/replagent/internal/systemd"
	"github.com/replagent/replagent/internal/terminal"
	"github.com/replagent/replagent/replication"
)

const (
	faultVariable = "REPLAGENT_TEST_FAULT"
	barInterval   = 200 * time.Millisecond
)

func newRun() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the agent in the foreground",
		Long: `Run the agent beside one database: as a standby if --follow is set, and
otherwise as the primary. SIGTERM stops it, and SIGHUP reloads its settings.`,
		Args: cobra.NoArgs,
	}
	sources := settingsFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return run(cmd, *sources) }
	return cmd
}

func run(cmd *cobra.Command, sources config.Sources) error {
	// Until this call a SIGHUP would end the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	outliveReaders()

	cfg, err := config.Load(sources)
	if err != nil {
		return err
	}
	fault, err := replication.ParseFault(os.Getenv(faultVariable))
	if err != nil {
		return &config.Error{Where: faultVariable, Problem: err.Error()}
	}
	var style terminal.LogStyle
	style.Set(cfg.Log.Level, cfg.Log.Format == config.LogJSON)
	screen := terminal.NewScreen(cmd.ErrOrStderr())
	logger := style.Logger(screen)

	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	node, err := agent.Open(ctx, cfg, fault, logger)
	if err != nil {
		if ctx.Err() != nil {
			return nil // It was told to stop while starting.
		}
		return err
	}
	fmt.Fprint(terminal.Lines(cmd.OutOrStdout()), node.Invitation())

	var helpers sync.WaitGroup
	helpers.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-hangups:
				reload(node, sources, &style, logger)
			}
		}
	})
	helpers.Go(func() { systemd.Attend(ctx, func() { node.Status() }, logger) })
	if terminal.IsTerminal(cmd.ErrOrStderr()) {
		helpers.Go(func() { showProgress(ctx, screen, node) })
	}
	err = node.Run(ctx)
	cancel()
	helpers.Wait()
	if err = errors.Join(err, node.Close()); err == nil {
		logger.Info("stopped")
	}
	return err
}

func reload(node *agent.Agent, sources config.Sources, style *terminal.LogStyle, logger *slog.Logger) {
	cfg, err := config.Load(sources)
	if err == nil {
		err = node.Reload(cfg)
	}
	if err != nil {
		logger.Error("reload failed", "error", err, "effect", "the old settings stay")
		return
	}
	style.Set(cfg.Log.Level, cfg.Log.Format == config.LogJSON)
	logger.Info("settings reloaded")
}

func showProgress(ctx context.Context, screen *terminal.Screen, node *agent.Agent) {
	defer screen.Hide()
	ticker := time.NewTicker(barInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if label, progress := runningCopy(node.Status()); progress.TotalBytes > 0 {
			screen.Show(label, progress)
		} else {
			screen.Hide()
		}
	}
}

// runningCopy returns a standby's own copy, or the first that a primary is sending.
func runningCopy(s replication.Status) (label string, progress replication.CopyStatus) {
	if s.State == replication.StateCopying {
		return "copied", s.Copy
	}
	for _, standby := range s.Standbys {
		if standby.State == replication.StateCopying {
			return fmt.Sprintf("%.12s has", standby.Name), standby.Copy
		}
	}
	return "", replication.CopyStatus{}
}

// outliveReaders keeps a closed pipe on stdout or stderr from ending the process.
func outliveReaders() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
