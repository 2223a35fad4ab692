// Command daemon measures the daemon and its commands, each beside its rival, in turns and on the same servers.
package main

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/geotail/geotail/test/bench/measure"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

var (
	only   = flag.String("only", "", "the sections to run, such as fresh,tables; all by default")
	scale  = flag.Float64("scale", 1, "multiplies the number of pings, and the length of each live run")
	rounds = flag.Int("rounds", 3, "rounds for each side; the median is reported")
)

const (
	vehicles = 60_000
	megabyte = 1e6
)

// bench is one section's servers.
type bench struct {
	*rig.Bed
	keyspaces int
}

func main() { measure.Main(run) }

func run(ctx context.Context) error {
	var compressed rig.BedOptions
	compressed.Cassandra.YAML = map[string]any{"commitlog_compression": []map[string]string{{"class_name": "LZ4Compressor"}}}
	for _, section := range []struct {
		name string
		bed  rig.BedOptions
		run  func(*bench, context.Context) error
	}{
		{"fresh", rig.BedOptions{}, (*bench).freshness},
		{"tables", rig.BedOptions{NoElasticsearch: true}, (*bench).drainToTables},
		{"index", rig.BedOptions{}, (*bench).drainToIndex},
		{"live", rig.BedOptions{}, (*bench).live},
		{"jobs", rig.BedOptions{}, (*bench).jobs},
		{"shapes", rig.BedOptions{}, (*bench).shapes},
		{"lz4", compressed, (*bench).compressedLog},
	} {
		if !begin(section.name) {
			continue
		}
		if err := measure.WithBed(ctx, section.bed, func(bed *rig.Bed) error { return section.run(&bench{Bed: bed}, ctx) }); err != nil {
			return fmt.Errorf("%s: %w", section.name, err)
		}
	}
	if begin("cluster") {
		return clusterFreshness(ctx)
	}
	return nil
}

// begin reports whether a section is to run, and if so prints its heading.
func begin(section string) bool {
	wanted := *only == "" || slices.Contains(strings.Split(*only, ","), section)
	if wanted {
		fmt.Printf("\n== %s\n", section)
	}
	return wanted
}

func scaled[T int | time.Duration](amount T) T { return T(float64(amount) * *scale) }

// newFleet starts a fleet so long ago that as many pings as are to come stay in the past.
func newFleet(config fleet.Config, pings int) *fleet.Fleet {
	span := time.Duration(float64(pings) / fleet.New(config).Rate() * float64(time.Second))
	config.Start = time.Now().Add(-span)
	return fleet.New(config)
}

// keyspace creates the fleet's tables in a new keyspace, and registers its vehicles.
func (b *bench) keyspace(ctx context.Context, f *fleet.Fleet) (string, error) {
	b.keyspaces++
	name := fmt.Sprint("fleet", b.keyspaces)
	if err := fleet.CreateSchema(ctx, b.Session, name, fleet.OneReplica); err != nil {
		return "", err
	}
	return name, f.Register(ctx, b.Session, name)
}

// site returns one whose views are set up.
func (b *bench) site(ctx context.Context, options rig.Options) (*rig.Site, error) {
	site, err := b.NewSite(options)
	if err == nil {
		_, err = site.Output(ctx, "init")
	}
	return site, err
}

// threeViews returns a site that owns the node's cdc_raw, with the views of a new keyspace.
func (b *bench) threeViews(ctx context.Context, f *fleet.Fleet) (keyspace string, site *rig.Site, err error) {
	if keyspace, err = b.keyspace(ctx, f); err == nil {
		site, err = b.site(ctx, rig.Options{Sources: rig.FleetSources(keyspace), RealCDCRaw: true})
	}
	return keyspace, site, err
}

// backlog writes pings for sites that do not run yet, and gives each a log that ends after them.
func (b *bench) backlog(ctx context.Context, keyspace string, pings []fleet.Ping, sites []*rig.Site) error {
	if _, err := fleet.Write(ctx, b.Session, keyspace, slices.Values(pings)); err != nil {
		return err
	}
	for _, site := range sites {
		if err := site.CutLog(); err != nil {
			return err
		}
	}
	return b.settle(ctx)
}

// settle keeps one side's flushes and compactions out of the other's time.
func (b *bench) settle(ctx context.Context) error {
	if _, err := b.Node.Nodetool(ctx, "flush"); err != nil {
		return err
	}
	return measure.AwaitQuiet(ctx, b.Bed)
}

// drain runs a site's daemon as its node's first. Finding another's heartbeat, it would take over by comparing its views with the source.
func (b *bench) drain(ctx context.Context, keyspace string, site *rig.Site) (measure.Usage, error) {
	if err := b.Session.Query("DELETE FROM " + keyspace + ".geotail_daemons WHERE shard = 0").ExecContext(ctx); err != nil {
		return measure.Usage{}, err
	}
	return measure.Command(ctx, b.Bed, site, "run", "--once")
}

func printUsageHeader() {
	fmt.Printf("%-44s %9s %9s %10s %12s %7s\n", "", "seconds", "rows/s", "client µs", "Cassandra µs", "peak MB")
}

func printUsage(name string, rows int, u measure.Usage) {
	memory := "-"
	if u.Memory > 0 {
		memory = fmt.Sprintf("%.0f", float64(u.Memory)/megabyte)
	}
	fmt.Printf("%-44s %9.2f %9.0f %10.1f %12.1f %7s\n", name, u.Wall.Seconds(), float64(rows)/u.Wall.Seconds(), microsEach(u.CPU, rows), microsEach(u.ServerCPU, rows), memory)
}

func microsEach(spent time.Duration, rows int) float64 { return spent.Seconds() * 1e6 / float64(rows) }

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }
