// Command demo runs geotail against real servers and a simulated fleet, and shows what its views answer.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

const (
	keyspace = "fleet"
	vehicles = 6000
	// headStart is how much of the past the fleet has already reported when the views are first shown.
	headStart = 2 * time.Minute
	shownRows = 5
	// centralLondon is WEST,SOUTH,EAST,NORTH.
	centralLondon = "-0.20,51.47,-0.05,51.55"
)

func main() {
	length := flag.Duration("for", 0, "exit this long after the views are shown, such as 30s; by default, run until Ctrl-C")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *length)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, length time.Duration) (err error) {
	fmt.Println("Building geotail and starting Cassandra and Elasticsearch. The first run downloads them.")
	bed, err := rig.StartBed(ctx, rig.BedOptions{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, bed.Set.Close()) }()

	fmt.Printf("Creating the fleet's tables and their views, and registering %d vehicles.\n", vehicles)
	simulated := fleet.New(fleet.Config{Seed: 1, Vehicles: vehicles, Start: time.Now().Add(-headStart)})
	site, err := setUp(ctx, bed, simulated)
	if err != nil {
		return err
	}
	past := int(simulated.Rate() * headStart.Seconds())
	fmt.Printf("Writing %d pings, then %.0f a second.\n", past, simulated.Rate())
	if err := simulated.WriteN(ctx, bed.Session, keyspace, past); err != nil {
		return err
	}
	// No later ping is as old as this one, so both views are asked about the same rows.
	through := simulated.Next().Time.Add(-time.Millisecond)

	group, ctx := errgroup.WithContext(ctx)
	driving, park := context.WithCancel(ctx)
	group.Go(func() error {
		_, err := simulated.Live(driving, bed.Session, keyspace, 0)
		return err
	})
	group.Go(func() error {
		defer park()
		if err := show(ctx, site, through); err != nil {
			return err
		}
		return keepRunning(ctx, site, length)
	})
	return group.Wait()
}

func setUp(ctx context.Context, bed *rig.Bed, simulated *fleet.Fleet) (*rig.Site, error) {
	if err := fleet.CreateSchema(ctx, bed.Session, keyspace, fleet.OneReplica); err != nil {
		return nil, err
	}
	if err := simulated.Register(ctx, bed.Session, keyspace); err != nil {
		return nil, err
	}
	site, err := bed.NewSite(rig.Options{Sources: rig.FleetSources(keyspace), RealCDCRaw: true})
	if err != nil {
		return nil, err
	}
	if _, err := site.Output(ctx, "init"); err != nil {
		return nil, err
	}
	return site, site.Start(ctx)
}

func show(ctx context.Context, site *rig.Site, through time.Time) error {
	if err := site.CatchUp(ctx); err != nil {
		return err
	}
	if err := showQuery(ctx, site, "The London depot's vehicles, from the latest table", "latest", "--group", "london"); err != nil {
		return err
	}
	box := func(view string) []string {
		return []string{"box", "--bbox=" + centralLondon, "--to", through.Format(time.RFC3339Nano), "--view", view}
	}
	// The index shows a document about a second after it takes it.
	err := rig.Eventually(ctx, func() error {
		fromTable, tableErr := count(ctx, site, box(rig.FleetGeohash))
		fromIndex, indexErr := count(ctx, site, box(keyspace))
		if err := errors.Join(tableErr, indexErr); err != nil || fromTable == fromIndex {
			return err
		}
		return fmt.Errorf("the table has %d pings in the box, and the index %d", fromTable, fromIndex)
	})
	if err == nil {
		err = showQuery(ctx, site, "Pings in central London, from the geohash table", box(rig.FleetGeohash)...)
	}
	if err == nil {
		err = showQuery(ctx, site, "The same box, from Elasticsearch", box(keyspace)...)
	}
	return err
}

func count(ctx context.Context, site *rig.Site, query []string) (int, error) {
	rows, err := site.Output(ctx, append([]string{"query", "--format", "jsonl"}, query...)...)
	return strings.Count(rows, "\n"), err
}

func showQuery(ctx context.Context, site *rig.Site, title string, query ...string) error {
	rows, err := count(ctx, site, query)
	if err != nil {
		return err
	}
	table, err := site.Output(ctx, append([]string{"query", "--format", "table"}, query...)...)
	if err != nil {
		return err
	}
	lines := strings.Split(strings.TrimSpace(table), "\n")
	fmt.Printf("\n%s: %d rows\n$ geotail query %s\n%s\n", title, rows, strings.Join(query, " "), strings.Join(lines[:min(len(lines), 1+shownRows)], "\n"))
	if rows > shownRows {
		fmt.Println("...")
	}
	return nil
}

func keepRunning(ctx context.Context, site *rig.Site, length time.Duration) error {
	binary, err := rig.Binary()
	if err != nil {
		return err
	}
	fmt.Printf("\nThe live map is at %s/\nIn another terminal:\n  alias geotail='%s --config %s'\n  geotail status\n\n", site.URL, binary, site.ConfigFile)
	var over <-chan time.Time
	if length > 0 {
		over = time.After(length)
		fmt.Println("Running for", length)
	} else {
		fmt.Println("Ctrl-C stops everything and removes its data.")
	}
	select {
	case <-ctx.Done():
		return nil
	case <-site.Daemon().Exited():
		return fmt.Errorf("the daemon exited; its log ends:\n%s", site.LogTail())
	case <-over:
	}
	report, err := site.Output(ctx, "status")
	fmt.Print("\n$ geotail status\n", report)
	return err
}
