package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/replagent/replagent/internal/admin"
	"github.com/replagent/replagent/internal/agent"
	"github.com/replagent/replagent/internal/config"
)

// settingFlag collects a setting as text, so that package config judges it as
// it would a line of the file.
type settingFlag struct {
	key   config.Key
	given map[string][]string
}

func (f settingFlag) Set(text string) error {
	if !f.key.List {
		delete(f.given, f.key.Name)
	}
	f.given[f.key.Name] = append(f.given[f.key.Name], text)
	return nil
}

// String gives the default for the help text, which leaves out that of a switch.
func (f settingFlag) String() string {
	if f.key.Switch {
		return ""
	}
	return f.key.Default
}

func (f settingFlag) Type() string {
	if f.key.Switch {
		return "bool"
	}
	return "VALUE"
}

// settingsFlags adds --config and a flag for each of the named settings, or
// for all of them. The sources are complete once the flags are parsed.
func settingsFlags(cmd *cobra.Command, only ...string) *config.Sources {
	sources := &config.Sources{Env: os.Environ(), Flags: map[string][]string{}}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&sources.File, "config", "c", "", "YAML `FILE` of settings, which REPLAGENT_* variables and flags override")
	for _, key := range config.Keys() {
		if len(only) > 0 && !slices.Contains(only, key.Name) {
			continue
		}
		flag := flags.VarPF(settingFlag{key, sources.Flags}, key.Flag(), "", key.Usage)
		if key.Switch {
			flag.NoOptDefVal = strconv.FormatBool(true)
		}
	}
	return sources
}

// locatingFlags adds the flags by which a command finds an agent.
func locatingFlags(cmd *cobra.Command) *config.Sources { return settingsFlags(cmd, "db", "data_dir") }

// findAgent returns a function that names the agent as things stand when it is called.
func findAgent(sources *config.Sources) (func() admin.Client, error) {
	cfg, err := config.Locate(*sources)
	if err != nil {
		return nil, err
	}
	first, err := agent.FindDataDir(cfg)
	return func() admin.Client {
		if dir, err := agent.FindDataDir(cfg); err == nil {
			return admin.Client{Dir: dir}
		}
		return admin.Client{Dir: first}
	}, err
}

// callsAgent makes a command run call on a running agent, within --timeout.
func callsAgent(cmd *cobra.Command, call func(ctx context.Context, client admin.Client, args []string) error) {
	timeout := cmd.Flags().Duration("timeout", 0, "give up and exit 1 after this long, such as 30s (default: never)")
	sources := locatingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *timeout < 0 {
			return usageError("--timeout cannot be negative")
		}
		find, err := findAgent(sources)
		if err != nil {
			return err
		}
		ctx, client := cmd.Context(), find()
		if *timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, *timeout)
			defer cancel()
		}
		if err = call(ctx, client, args); errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("timed out after %s: %s", *timeout, client.Explain(cmd.Context(), 0))
		}
		return err
	}
}
