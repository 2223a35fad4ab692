// Command history times reads of one entity with millions of rows, from a history view and from
// the legacy table, beside an entity with few. It also shows Cassandra's own figure for the
// largest partition: of the legacy table, of the view as backfilled, and of the view once split.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"regexp"
	"strconv"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/dustin/go-humanize"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/geotail/geotail/test/bench/measure"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

const (
	keyspace, legacy, view = "bench", "telemetry", "by_vehicle"
	step, runawayStep      = time.Second, 20 * time.Millisecond
)

var (
	manyRows = flag.Int("rows", 5_000_000, "rows of the large entity")
	fewRows  = flag.Int("few", 50_000, "rows of the small entity")
	reads    = flag.Int("reads", 1000, "how often each last-200 is timed; a range is timed a tenth as often")
	target   = flag.String("partition-size", "10MiB", "the view's partition_size")
)

type entity struct {
	id   gocql.UUID
	rows int
	// The newest runaway of the rows come at runawayStep, which fills a partition that has to be split.
	runaway int
}

// at returns the time of the ith oldest row.
func (b *bench) at(e entity, i int) time.Time {
	newer := e.rows - 1 - i
	return b.end.Add(-time.Duration(min(newer, e.runaway))*runawayStep - time.Duration(max(newer-e.runaway, 0))*step)
}

type bench struct {
	*rig.Bed
	site     *rig.Site
	entities []entity
	// end is the time of each entity's newest row.
	end time.Time
}

func main() {
	measure.Main(func(ctx context.Context) error {
		if *fewRows < hourRows || *manyRows < 2**fewRows || *reads < 10 {
			return fmt.Errorf("give -few %d or more, -rows at least twice that, and -reads 10 or more", hourRows)
		}
		return measure.WithBed(ctx, rig.BedOptions{NoElasticsearch: true}, func(bed *rig.Bed) error { return run(ctx, bed) })
	})
}

func run(ctx context.Context, bed *rig.Bed) error {
	b := &bench{Bed: bed, end: time.Now().Truncate(time.Second), entities: []entity{{gocql.UUID{15: 1}, *fewRows, 0}, {gocql.UUID{15: 2}, *manyRows, *manyRows / 5}}}
	fmt.Printf("Cassandra %s, one node; a row each %s, but each %s in the large entity's newest fifth; partition_size %s\n", bed.Node.Version, step, runawayStep, *target)
	for _, phase := range []struct {
		name string
		do   func(context.Context) error
	}{{"load", b.load}, {"backfill", b.backfill}, {"split", b.split}, {"reads", b.timeReads}} {
		began := time.Now()
		if err := phase.do(ctx); err != nil {
			return fmt.Errorf("%s: %w", phase.name, err)
		}
		fmt.Printf("(%s: %.0f s)\n", phase.name, time.Since(began).Seconds())
	}
	return nil
}

func (b *bench) exec(ctx context.Context, statement string) error {
	return b.Session.Query(statement).ExecContext(ctx)
}

// load writes with cdc off, as the years before geotail did.
func (b *bench) load(ctx context.Context) error {
	const batchRows, table = 500, keyspace + "." + legacy
	err := errors.Join(b.exec(ctx, "CREATE KEYSPACE "+keyspace+" WITH replication = "+fleet.OneReplica),
		b.exec(ctx, "CREATE TABLE "+table+" (vehicle_id uuid, event_time timestamp, lat double, lon double, speed int, "+
			"PRIMARY KEY (vehicle_id, event_time)) WITH CLUSTERING ORDER BY (event_time DESC)"))
	if err != nil {
		return err
	}
	writers, writing := errgroup.WithContext(ctx)
	writers.SetLimit(2)
	for _, e := range b.entities {
		for first := 0; first < e.rows && writing.Err() == nil; first += batchRows {
			writers.Go(func() error {
				batch := b.Session.Batch(gocql.UnloggedBatch)
				for i := first; i < min(first+batchRows, e.rows); i++ {
					batch.Query("INSERT INTO "+table+" (vehicle_id, event_time, lat, lon, speed) VALUES (?, ?, ?, ?, ?)",
						e.id, b.at(e, i), 51+float64(i%9973)/1e4, float64(i%7919)/1e4, i%90)
				}
				return batch.ExecContext(writing)
			})
		}
	}
	if err := writers.Wait(); err != nil {
		return err
	}
	return errors.Join(b.largest(ctx, legacy, "the legacy table"), b.exec(ctx, "ALTER TABLE "+table+" WITH cdc = true"))
}

func (b *bench) backfill(ctx context.Context) (err error) {
	b.site, err = b.NewSite(rig.Options{RealCDCRaw: true, Sources: fmt.Sprintf(
		"- {table: %s.%s, entity: vehicle_id, time: event_time, views: [{kind: history, name: %s, bucket: auto, partition_size: %s, keep_original: 1s}]}",
		keyspace, legacy, view, *target)})
	if err == nil {
		_, err = b.site.Output(ctx, "init")
	}
	var usage measure.Usage
	// The daemon meets an empty view, and is away while that fills, so that the figure is from before any split.
	if err == nil {
		_, err = b.site.Output(ctx, "run", "--once")
	}
	if err == nil {
		usage, err = measure.Command(ctx, b.Bed, b.site, "backfill", "--rate", "0")
	}
	if err != nil {
		return err
	}
	fmt.Printf("backfill: %.0f s, with %.0f s of our CPU and %.0f s of Cassandra's\n", usage.Wall.Seconds(), usage.CPU.Seconds(), usage.ServerCPU.Seconds())
	return b.largest(ctx, view, "the view, as backfilled")
}

// split waits until the plan has stood still, with nothing under way, for longer than a planner takes to find work.
func (b *bench) split(ctx context.Context) error {
	const still = 8 * time.Second
	if err := b.site.Start(ctx); err != nil {
		return err
	}
	busyAt := time.Now()
	err := rig.Eventually(ctx, func() error {
		report, err := b.site.Report()
		if rig.View(report, view).Plan.ChangingKeys > 0 {
			busyAt = time.Now()
		}
		if err == nil && time.Since(busyAt) < still {
			err = fmt.Errorf("the plan is still changing:\n%s", b.site.LogTail())
		}
		return err
	})
	if err == nil {
		fmt.Printf("the daemon's peak memory while it split: %s\n", humanize.Bytes(uint64(b.site.Daemon().PeakMemory())))
		err = b.largest(ctx, view, "the view, once split")
	}
	if err != nil {
		return err
	}
	out, err := b.site.Output(ctx, "partitions", "--view", view, "--rows", "0", "--rate", "0", "--json")
	table := gjson.Get(out, "tables.0")
	fmt.Printf("geotail partitions: %d rows in %d partitions, the largest %s\n",
		table.Get("rows").Int(), table.Get("partitions").Int(), humanize.Bytes(table.Get("bytes.max").Uint()))
	if err == nil && table.Get("rows").Int() != int64(*manyRows+*fewRows) {
		err = errors.New("the view has not got the source's rows")
	}
	return err
}

var maximumBytes = regexp.MustCompile(`Compacted partition maximum bytes: (\d+)`)

// largest compacts first, since the figure is of single SSTables. Cassandra rounds it up, by as much as a fifth.
func (b *bench) largest(ctx context.Context, table, what string) (err error) {
	var out string
	for _, command := range [][]string{{"flush", keyspace, table}, {"compact", keyspace, table}, {"tablestats", keyspace + "." + table}} {
		if out, err = b.Node.Nodetool(ctx, command...); err != nil {
			return err
		}
	}
	found := maximumBytes.FindStringSubmatch(out)
	if found == nil {
		return fmt.Errorf("nodetool tablestats gave no maximum: %s", out)
	}
	bytes, err := strconv.ParseUint(found[1], 10, 64)
	fmt.Printf("largest partition of %s: %s\n", what, humanize.Bytes(bytes))
	return err
}
