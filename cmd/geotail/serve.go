package main

import (
	"github.com/spf13/cobra"
	"go.uber.org/zap"
)

func serveCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Serve the HTTP API and the page, with no tailing",
		Long: "Serve the HTTP API and the page at the config's `listen` address, as `run` does, but with no tailing.\n" +
			"It uses neither cdc_raw nor state_dir, so it can run on any machine that reaches the views.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			site, err := a.site(cmd.Context())
			if err != nil {
				return err
			}
			server, err := site.ListenQueries()
			if err != nil {
				return err
			}
			site.Log.Info("serving", zap.String("url", server.URL))
			return server.Serve(cmd.Context())
		},
	}
}
