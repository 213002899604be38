package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/replagent/replagent/internal/admin"
	"github.com/replagent/replagent/internal/terminal"
)

func newRemove() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Forget a member, and free what was kept for it",
		Long:  "On the primary, forget a member by its name or its id. If that member is running,\nit stops. Its database is left as it is.",
		Args:  cobra.ExactArgs(1),
	}
	callsAgent(cmd, func(ctx context.Context, client admin.Client, args []string) error {
		if err := client.Remove(ctx, args[0]); err != nil {
			return err
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "Removed", terminal.Clean(args[0]))
		return err
	})
	return cmd
}
