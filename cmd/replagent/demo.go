package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/replagent/replagent/internal/demo"
	"github.com/replagent/replagent/internal/terminal"
)

func newDemo() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Show a stalled copy recover, on temporary SQLite files",
		Long: `Start a primary and a standby on loopback, write to the primary, stall the copy,
watch the watchdog resume it from its cursor, and compare the two databases.`,
		Args: cobra.NoArgs,
	}
	file := cmd.Flags().String("db", "", "use a copy of this SQLite `FILE`, which is only read")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("db") && *file == "" {
			return usageError("--db is empty: name a SQLite file, or leave it out")
		}
		program, err := os.Executable()
		if err != nil {
			return fmt.Errorf("find this program: %w", err)
		}
		outliveReaders() // It has files to remove.
		return demo.Run(cmd.Context(), demo.Options{Program: program, File: *file, Out: terminal.Lines(cmd.OutOrStdout())})
	}
	return cmd
}
