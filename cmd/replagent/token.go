package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/replagent/replagent/replication"
)

func newToken() *cobra.Command {
	return &cobra.Command{
		Use:     "token",
		Short:   "Print a new random token",
		Long:    "Print a new random token, for a token file that is made ahead of the first start or replaced.",
		Example: "  (umask 077 && replagent token >token)",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), replication.NewToken().Reveal())
			return err
		},
	}
}
