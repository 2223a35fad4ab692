package main

import (
	"github.com/spf13/cobra"

	"github.com/geotail/geotail/internal/daemon"
)

func doctorCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "List every problem with this node's set-up, each with its fix; exit 1 if there is one",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := a.config()
			if err != nil {
				return err
			}
			found, err := daemon.Doctor(cmd.Context(), cfg, newLogger(cfg))
			if err != nil {
				return err
			}
			write := found.WriteText
			if asJSON {
				write = found.WriteJSON
			}
			if err := write(cmd.OutOrStdout()); err != nil || !found.Failed() {
				return err
			}
			return errReported
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
