package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/geotail/geotail/internal/daemon"
)

func initCommand(a *app) *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Create the views' tables and indices, or add new columns to them",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			site, err := a.site(cmd.Context())
			if err != nil {
				return err
			}
			return site.Init(cmd.Context(), cmd.OutOrStdout(), dryRun)
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print the statements and the disk estimate, and change nothing")
	return cmd
}

func runCommand(a *app) *cobra.Command {
	var once bool
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Follow this node's commit log and keep the views fresh",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := a.config()
			if err != nil {
				return err
			}
			go spareMemory(cmd.Context())
			d, err := daemon.New(cfg, newLogger(cfg), version)
			if err != nil {
				return err
			}
			run := d.Run
			if once {
				run = d.Once
			}
			return errors.Join(run(cmd.Context()), d.Close())
		},
	}
	cmd.Flags().BoolVar(&once, "once", false, "deliver what cdc_raw holds now, then exit")
	return cmd
}
