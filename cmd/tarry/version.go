package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"tarry/internal/version"
)

func init() { verbs = append(verbs, versionVerb) }

func versionVerb() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "tarry", version.String())
			return err
		},
	}
}
