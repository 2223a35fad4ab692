package main

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/geotail/geotail/internal/decode"
	"github.com/geotail/geotail/schema"
)

func decodeCommand(a *app) *cobra.Command {
	var (
		options     decode.Options
		catalogPath string
	)
	cmd := &cobra.Command{
		Use:     "decode SEGMENT...",
		Short:   "Print commit log segments, or directories of them, as JSON Lines",
		Example: "  geotail decode --schema examples/segment/catalog.json examples/segment",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) (err error) {
			if catalogPath != "" {
				options.Catalog, err = decode.ReadCatalog(catalogPath)
			} else {
				options.Catalog, err = a.catalog(cmd.Context())
			}
			if err != nil {
				return err
			}
			options.Paths, options.Out, options.Problems = paths, cmd.OutOrStdout(), cmd.ErrOrStderr()
			return decode.Run(cmd.Context(), options)
		},
	}
	cmd.Flags().StringVar(&catalogPath, "schema", "", "a catalog `FILE` from schema export, in place of the config and the cluster")
	cmd.Flags().StringArrayVar(&options.Tables, "table", nil, "only `KEYSPACE.TABLE`, or KEYSPACE.*; can be repeated")
	cmd.Flags().BoolVar(&options.Stats, "stats", false, "print only counts")
	return cmd
}

func schemaCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "schema", Short: "Work with the cluster's schema"}
	cmd.AddCommand(&cobra.Command{
		Use:   "export",
		Short: "Print the catalog that decode --schema reads",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			catalog, err := a.catalog(cmd.Context())
			if err != nil {
				return err
			}
			return json.NewEncoder(cmd.OutOrStdout()).Encode(catalog)
		},
	})
	return cmd
}

func (a *app) catalog(ctx context.Context) (*schema.Catalog, error) {
	site, err := a.site(ctx)
	if err != nil {
		return nil, err
	}
	return site.Catalogs.Current(), nil
}
