package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/geotail/geotail/internal/daemon"
	"github.com/geotail/geotail/sinks/resync"
)

func backfillCommand(a *app) *cobra.Command {
	var flags sweepFlags
	cmd := &cobra.Command{
		Use:   "backfill",
		Short: "Fill the views from the rows that their sources already have",
		Long: "Fill the views from the rows that their sources already have. Run it once, on any one node.\n" +
			"It is safe beside live writes, and goes on where it was interrupted.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			out := cmd.OutOrStdout()
			return flags.each(cmd.Context(), a, func(view *daemon.View, sweep resync.Sweep) error {
				started := time.Now()
				done, err := view.Backfill(cmd.Context(), sweep)
				if err != nil {
					return fmt.Errorf("%w; run the same command again to go on from here", err)
				}
				fmt.Fprintf(out, "%s: read %d source rows in %s", view.Name(), done.Rows, time.Since(started).Round(time.Millisecond))
				if done.Resumed {
					fmt.Fprint(out, ", resumed from an earlier run")
				}
				fmt.Fprintln(out)
				if table := view.Env.Source.Table; !table.CDC {
					fmt.Fprintf(out, "%s: still incomplete, since %s has cdc off; backfill again once it is on\n", view.Name(), table)
				}
				return nil
			})
		},
	}
	flags.addTo(cmd)
	return cmd
}
