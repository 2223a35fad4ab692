package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/partitions"
)

const maxTop = 1000

func partitionsCommand(a *app) *cobra.Command {
	var (
		options partitions.Options
		views   []string
		window  string
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "partitions",
		Short: "Show the widest and hottest partitions, when they will pass 100 MB, and the plans for them",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			switch options.Window, err = config.ParseDuration(window); {
			case err != nil || options.Window < time.Second:
				return fmt.Errorf("--window is %.60q: give a length of time from 1s up, such as 15m or 7d", window)
			case options.Top < 1 || options.Top > maxTop:
				return fmt.Errorf("--top is %d, outside 1 to %d", options.Top, maxTop)
			case options.Rows < 0 || options.Rate < 0:
				return fmt.Errorf("--rows is %d and --rate is %d: give each a number of rows, or 0 for no limit", options.Rows, options.Rate)
			}
			site, err := a.site(cmd.Context())
			if err != nil {
				return err
			}
			report, err := site.Partitions(cmd.Context(), views, options)
			if err != nil {
				return err
			}
			write := report.WriteTable
			if asJSON {
				write = report.WriteJSON
			}
			if err = write(cmd.OutOrStdout()); err == nil && slices.ContainsFunc(report.Tables, func(t partitions.Table) bool { return t.Problem != "" }) {
				return errReported
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&views, "view", nil, "only the view, or the source table, of this `NAME`; can be repeated")
	flags.IntVar(&options.Top, "top", 5, "how many `KEYS` each list has")
	flags.IntVar(&options.Rows, "rows", 5_000_000, "the most `ROWS` to read of each table; 0 for all")
	flags.IntVar(&options.Rate, "rate", 200_000, "the most `ROWS` to read in a second; 0 for no limit")
	flags.StringVar(&window, "window", "1h", "writes of this last `DURATION` make a partition hot")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
