package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/replagent/replagent/internal/agent"
	"github.com/replagent/replagent/internal/check"
	"github.com/replagent/replagent/internal/config"
)

func newCheck() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check the settings, database, disk and the way to the primary",
		Long: `Check what run would need, and print the fix for each problem. It takes the
same settings as run, changes nothing, and also works while the agent runs.`,
		Args: cobra.NoArgs,
	}
	sources := settingsFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := config.Load(*sources)
		if err != nil {
			return err
		}
		findings, err := agent.Check(cmd.Context(), cfg)
		if err != nil {
			return err
		}
		t := newTable(cmd.OutOrStdout())
		for _, f := range findings {
			t.row(string(f.Level), f.Subject, f.Detail)
			if f.Fix != "" {
				t.row("", "", "fix: "+f.Fix)
			}
		}
		if err := t.Flush(); err != nil || check.Err(findings) == nil {
			return err
		}
		return errors.New("the check found problems")
	}
	return cmd
}
