package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/replagent/replagent/internal/agent"
	"github.com/replagent/replagent/internal/config"
	"github.com/replagent/replagent/internal/terminal"
)

func newRestore() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore UNDO_FILE --to NEW_FILE",
		Short: "Rebuild the state of a SQLite replica that an undo file preserves",
		Long: `Before a standby overwrites data that the primary may not have, it saves the old
pages in an undo file, which status lists as set aside. This rebuilds the
replica as it was then, as a new file. The replica itself is not changed.`,
		Args: cobra.ExactArgs(1),
	}
	to := cmd.Flags().String("to", "", "the database `FILE` to create")
	unproved := cmd.Flags().Bool("unproved", false, "keep a result that fails its checksum, and name the pages in doubt")
	sources := locatingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *to == "" {
			return usageError("--to is not set: name the new database file")
		}
		cfg, err := config.Locate(*sources)
		if err != nil {
			return err
		}
		if err := agent.Restore(cmd.Context(), cfg, args[0], *to, *unproved, new(terminal.LogStyle).Logger(cmd.ErrOrStderr())); err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), "Restored to", terminal.Clean(*to))
		return nil
	}
	return cmd
}
