// Command query times boxes through geotail's HTTP API and command line, beside ALLOW FILTERING
// and SAI indexes on the source, and checks that all give the same rows.
package main

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/geotail/geotail/test/bench/measure"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

var (
	count  = flag.Int("pings", 2_000_000, "the size of the source")
	length = flag.Duration("round", 3*time.Second, "how long each query is repeated, after as long to warm up")
)

const keyspace = "fleet"

type bench struct {
	*rig.Bed
	site  *rig.Site
	boxes []box
}

func main() {
	measure.Main(func(ctx context.Context) error {
		return measure.WithBed(ctx, rig.BedOptions{}, func(bed *rig.Bed) error { return (&bench{Bed: bed}).run(ctx) })
	})
}

func (b *bench) run(ctx context.Context) error {
	f := fleet.New(fleet.Config{Start: time.Now().Add(-3 * time.Hour).Truncate(time.Hour)})
	if err := b.setUp(ctx, f); err != nil {
		return err
	}
	pings := slices.Collect(f.Pings(*count))
	b.boxes = boxesFor(pings)
	// All that the boxes hold comes first, with a tenth of the rest.
	var first, rest []fleet.Ping
	for _, p := range pings {
		if p.Vehicle[0]%10 == 0 || slices.ContainsFunc(b.boxes, func(box box) bool { return box.Contains(p.Point) }) {
			first = append(first, p)
		} else {
			rest = append(rest, p)
		}
	}
	if err := b.load(ctx, first); err != nil {
		return err
	}
	fmt.Printf("%-32s", "median ms")
	for _, box := range b.boxes {
		fmt.Printf(" %16s", fmt.Sprintf("%s (%d)", box.name, box.want.Rows))
	}
	fmt.Printf("\n%d pings\n", len(first))
	if _, err := b.compare(ctx, b.overHTTP(rig.FleetGeohash), b.overHTTP(keyspace)); err != nil {
		return err
	}
	if err := b.load(ctx, rest); err != nil {
		return err
	}
	fmt.Printf("%d pings\n", len(pings))
	times, err := b.compare(ctx, b.overHTTP(rig.FleetGeohash), b.overHTTP(keyspace), b.byCommand(rig.FleetGeohash), b.byCommand(keyspace), b.fromSource("ALLOW FILTERING"))
	if err != nil {
		return err
	}
	if err := b.buildIndexes(ctx); err != nil {
		return err
	}
	indexed, err := b.compare(ctx, b.fromSource("SAI on lat and lon"))
	if err != nil {
		return err
	}
	for i, box := range b.boxes {
		ours := float64(min(times[0][i], times[1][i]))
		fmt.Printf("%s: %.1fx SAI, %.1fx ALLOW FILTERING\n", box.name, float64(indexed[0][i])/ours, float64(times[4][i])/ours)
	}
	return b.lookups(ctx, f)
}

func (b *bench) setUp(ctx context.Context, f *fleet.Fleet) (err error) {
	if err := fleet.CreateSchema(ctx, b.Session, keyspace, fleet.OneReplica); err != nil {
		return err
	}
	if err := f.Register(ctx, b.Session, keyspace); err != nil {
		return err
	}
	if b.site, err = b.NewSite(rig.Options{Sources: rig.FleetSources(keyspace), RealCDCRaw: true}); err != nil {
		return err
	}
	if _, err := b.site.Output(ctx, "init"); err != nil {
		return err
	}
	return b.site.Start(ctx)
}

// load leaves every table in one SSTable, so that no side gains from what happens to be in memory.
func (b *bench) load(ctx context.Context, pings []fleet.Ping) error {
	if _, err := fleet.Write(ctx, b.Session, keyspace, slices.Values(pings)); err != nil {
		return err
	}
	if err := b.site.CatchUp(ctx); err != nil {
		return err
	}
	for _, job := range []string{"flush", "compact"} {
		if _, err := b.Node.Nodetool(ctx, job, keyspace); err != nil {
			return err
		}
	}
	return measure.AwaitQuiet(ctx, b.Bed)
}

func (b *bench) buildIndexes(ctx context.Context) error {
	for _, column := range []string{"lat", "lon"} {
		if err := b.Session.Query(fmt.Sprintf("CREATE INDEX ON %s.telemetry (%s) USING 'sai'", keyspace, column)).ExecContext(ctx); err != nil {
			return err
		}
	}
	if err := rig.Eventually(ctx, func() error {
		var built int
		err := b.Session.Query(`SELECT COUNT(*) FROM system."IndexInfo" WHERE table_name = ?`, keyspace).ScanContext(ctx, &built)
		if err == nil && built < 2 {
			err = fmt.Errorf("%d indexes are built", built)
		}
		return err
	}); err != nil {
		return err
	}
	return measure.AwaitQuiet(ctx, b.Bed)
}

// lookups times the questions that are not boxes.
func (b *bench) lookups(ctx context.Context, f *fleet.Fleet) error {
	bus := f.Vehicles[0].ID.String()
	fmt.Printf("%-32s %8s %16s %16s\n", "", "rows", "HTTP p50, p99 ms", "command p50 ms")
	for _, q := range [][3]string{{"latest", "group", "london"}, {"recent", "entity", bus}, {"range", "entity", bus}} {
		var rows int
		overHTTP, err := warmedUp(func() (err error) {
			rows, err = measure.Lines(ctx, b.site, fmt.Sprintf("/v1/%s?format=jsonl&%s=%s", q[0], q[1], q[2]))
			return err
		})
		if err != nil {
			return err
		}
		byCommand, err := warmedUp(func() error {
			_, err := measure.Command(ctx, b.Bed, b.site, "query", q[0], "--"+q[1], q[2])
			return err
		})
		if err != nil {
			return err
		}
		fmt.Printf("%-32s %8d %9.1f %6.1f %16.1f\n", q[0], rows,
			measure.Millis(measure.Percentile(overHTTP, 50)), measure.Millis(measure.Percentile(overHTTP, 99)), measure.Millis(measure.Percentile(byCommand, 50)))
	}
	return nil
}

func warmedUp(do func() error) ([]time.Duration, error) {
	if _, err := measure.Repeat(*length, 1, do); err != nil {
		return nil, err
	}
	return measure.Repeat(*length, 3, do)
}
