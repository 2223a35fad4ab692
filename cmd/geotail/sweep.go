package main

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"github.com/geotail/geotail/internal/daemon"
	"github.com/geotail/geotail/internal/query"
	"github.com/geotail/geotail/sinks/resync"
)

const maxParallel = 16

// sweepFlags are those of the commands that go through a source.
type sweepFlags struct {
	views          []string
	from, to       string
	rate, parallel int
}

func (f *sweepFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&f.views, "view", nil, "only the view `NAME`; can be repeated")
	flags.StringVar(&f.from, "from", "", "only rows from this event `TIME` on")
	flags.StringVar(&f.to, "to", "", "only rows up to this event `TIME`")
	flags.IntVar(&f.rate, "rate", 200_000, "the most `ROWS` to scan in a second; 0 for no limit")
	flags.IntVar(&f.parallel, "parallel", 2, "how many token `RANGES` to scan at once")
}

// each calls do for each view in turn, with a progress bar on a terminal.
func (f *sweepFlags) each(ctx context.Context, a *app, do func(*daemon.View, resync.Sweep) error) error {
	window, err := query.ParseWindow(f.from, f.to, time.Now())
	switch {
	case err != nil:
		return err
	case f.rate < 0:
		return fmt.Errorf("--rate is %d: give rows per second, or 0 for no limit", f.rate)
	case f.parallel < 1 || f.parallel > maxParallel:
		return fmt.Errorf("--parallel is %d, outside 1 to %d", f.parallel, maxParallel)
	}
	go spareMemory(ctx)
	site, err := a.site(ctx)
	if err != nil {
		return err
	}
	views, err := site.Views(ctx, f.views...)
	if err != nil {
		return err
	}
	for _, view := range views {
		sweep := resync.Sweep{Window: window, Parallel: f.parallel, Limit: resync.RowsPerSecond(f.rate), Progress: progressOf(view.Name())}
		if err := do(view, sweep); err != nil {
			return fmt.Errorf("view %s: %w", view.Name(), err)
		}
	}
	return nil
}

// progressOf shows how far the first scan of the ring has got: a bar on a terminal, and otherwise a line now and then.
func progressOf(name string) func(share float64) {
	const steps = 1 << 30
	bar := progressbar.NewOptions(steps, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(name), progressbar.OptionSetPredictTime(true),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	if isTerminal(os.Stderr) {
		return func(share float64) { _ = bar.Add(int(share*steps) + 1) } // it only fails once it is full
	}
	var done atomic.Int64
	now := rate.Sometimes{Interval: 10 * time.Second}
	now.Do(func() {}) // a short job prints nothing
	return func(share float64) {
		if percent := done.Add(int64(share*steps)) * 100 / steps; percent < 100 {
			now.Do(func() { fmt.Fprintf(os.Stderr, "%s: %d%%\n", name, percent) })
		}
	}
}
