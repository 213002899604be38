package main

import (
	"github.com/spf13/cobra"

	"github.com/replagent/replagent/internal/admin"
)

func newWait() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait",
		Short: "Wait until what the primary has committed is replicated",
		Long: `On a standby, exit 0 once everything that the primary had committed when the
call began is readable here. On a primary, exit 0 once enough standbys hold it
durably. The agent may still be starting.`,
		Args: cobra.NoArgs,
	}
	var waiter admin.Waiter
	cmd.Flags().DurationVar(&waiter.Timeout, "timeout", 0, "give up and exit 1 after this long, such as 30s (default: never)")
	cmd.Flags().IntVar(&waiter.Standbys, "standbys", 1, "on a primary, how many standbys must hold it")
	sources := locatingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if waiter.Timeout < 0 || waiter.Standbys < 0 {
			return usageError("--timeout and --standbys cannot be negative")
		}
		waiter.PrimaryOnly = cmd.Flags().Changed("standbys")
		if waiter.Find, err = findAgent(sources); err != nil {
			return err
		}
		return waiter.Wait(cmd.Context())
	}
	return cmd
}
