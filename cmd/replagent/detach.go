package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/replagent/replagent/internal/agent"
	"github.com/replagent/replagent/internal/config"
	"github.com/replagent/replagent/internal/terminal"
)

func newDetach() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "detach",
		Short: "Undo what the agent put in this database, and leave it ordinary",
		Long: `Remove everything that the agent put in this database, and make the data
directory forget it. The data stays, and is writable. Stop the agent first.`,
		Args: cobra.NoArgs,
	}
	sources := locatingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := config.Locate(*sources)
		if err != nil {
			return err
		}
		done, err := agent.Detach(cmd.Context(), cfg, new(terminal.LogStyle).Logger(cmd.ErrOrStderr()))
		if err != nil {
			return err
		}
		out := terminal.Lines(cmd.OutOrStdout())
		fmt.Fprintln(out, "Detached: the database is an ordinary one.")
		if done.DataDir != "" {
			fmt.Fprintf(out, "%s no longer claims it.\n", done.DataDir)
		}
		if done.Kept != "" {
			fmt.Fprintf(out, "The engine's old files, with any data that was set aside, are in %s.\n", done.Kept)
		}
		return nil
	}
	return cmd
}
