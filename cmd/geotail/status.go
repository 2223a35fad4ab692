package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/geotail/geotail/internal/daemon"
	"github.com/geotail/geotail/internal/status"
)

type printable interface {
	WriteJSON(io.Writer) error
	WriteTable(io.Writer) error
}

func statusCommand(a *app) *cobra.Command {
	var asJSON, cluster bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each view's lag, backlog, gaps and errors, whether or not the daemon runs",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := a.report(cmd.Context(), cluster)
			switch {
			case err != nil:
				return err
			case asJSON:
				return report.WriteJSON(cmd.OutOrStdout())
			}
			return report.WriteTable(cmd.OutOrStdout())
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&cluster, "cluster", false, "show every node, from the daemons' heartbeats")
	return cmd
}

func (a *app) report(ctx context.Context, cluster bool) (printable, error) {
	if cluster {
		site, err := a.site(ctx)
		if err != nil {
			return nil, err
		}
		return site.Cluster(ctx)
	}
	cfg, err := a.config()
	if err != nil {
		return nil, err
	}
	return daemon.Report(cfg)
}

func deadLettersCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "dead-letters",
		Short: "List the source rows that a view cannot hold, and why",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := a.config()
			if err != nil {
				return err
			}
			list, err := status.ReadDeadLetters(cfg.StateDir)
			if err != nil {
				return err
			}
			if !asJSON {
				return list.WriteTable(cmd.OutOrStdout())
			}
			for _, omission := range list.Omissions() {
				fmt.Fprintln(cmd.ErrOrStderr(), omission)
			}
			return list.WriteJSONLines(cmd.OutOrStdout())
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON Lines")
	return cmd
}
