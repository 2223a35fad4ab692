// Command decode times our commit log decoder beside Cassandra's own CommitLogReader, on the
// same segments, in turns, with no server running. Each reads on one thread, checks every
// checksum and visits every cell. Cassandra's CPU time leaves out its garbage collector's.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/test/bench/measure"
	"github.com/geotail/geotail/test/servers"
)

const catalogFile = "catalog.json"

var (
	keep   = flag.String("segments", "", "a directory in which to keep the segments, and to find them next time")
	warmUp = flag.Duration("warm-up", 5*time.Second, "how long the JVM reads each segment before it is timed")
	length = flag.Duration("round", 500*time.Millisecond, "the length of a round")
	rounds = flag.Int("rounds", 7, "rounds for each reader; the median is reported")
)

var modes = []struct {
	name string
	yaml map[string]any
}{
	{"plain", nil},
	{"lz4", map[string]any{"commitlog_compression": []map[string]string{{"class_name": "LZ4Compressor"}}}},
}

func main() { measure.Main(run) }

func run(ctx context.Context) error {
	set, err := servers.NewSet()
	if err != nil {
		return err
	}
	defer set.Close()
	root, err := set.TempDir("segments")
	if err != nil {
		return err
	}
	root = cmp.Or(*keep, root)

	var node *servers.Cassandra // the last one lends the harness its jars and settings
	for _, mode := range modes {
		dir := filepath.Join(root, mode.name)
		_, missing := os.Stat(filepath.Join(dir, catalogFile))
		if missing == nil && node != nil {
			continue
		}
		if node, err = set.Cassandra(ctx, servers.CassandraOptions{YAML: mode.yaml}); err == nil && missing != nil {
			err = record(ctx, node, dir)
		}
		if err != nil {
			return err
		}
		node.Kill()
	}
	fmt.Printf("Mutations a second, against Cassandra %s\n%-12s %-6s %12s %12s %7s %12s %12s %7s %12s\n",
		node.Version, "workload", "log", "ours, wall", "theirs, wall", "ratio", "ours, CPU", "theirs, CPU", "ratio", "allocs/row")
	for _, w := range workloads {
		for _, mode := range modes {
			fmt.Printf("%-12s %-6s ", w.name, mode.name)
			if err := compare(ctx, node, w, filepath.Join(root, mode.name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func compare(ctx context.Context, node *servers.Cassandra, w workload, dir string) error {
	var catalog schema.Catalog
	text, err := os.ReadFile(filepath.Join(dir, catalogFile))
	if err = cmp.Or(err, json.Unmarshal(text, &catalog)); err != nil {
		return err
	}
	table := catalog.Table(keyspace, w.name)
	segments, _ := filepath.Glob(filepath.Join(dir, w.name, "*.log"))
	if table == nil || len(segments) != 1 {
		return fmt.Errorf("%s lacks the %s workload: remove it to have it written again", dir, w.name)
	}
	java, err := measure.StartJVMReader(ctx, node, []string{"-Xms1g", "-Xmx1g", "-XX:+UseSerialGC"}, w.create, table.ID, segments[0])
	if err != nil {
		return err
	}
	defer java.Stop()
	if _, err := java.Read(*warmUp); err != nil {
		return err
	}
	var ours, theirs []measure.Round
	for range max(1, *rounds) {
		our, ourErr := readOurs(segments[0], &catalog, table, *length)
		their, theirErr := java.Read(*length)
		if err := errors.Join(ourErr, theirErr); err != nil {
			return err
		}
		if our.Sums != their.Sums || our.Cells == 0 {
			return fmt.Errorf("the readers disagree: we saw %+v, and Cassandra %+v", our.Sums, their.Sums)
		}
		ours, theirs = append(ours, our), append(theirs, their)
	}
	for _, rate := range []func(measure.Round) float64{
		func(r measure.Round) float64 { return r.PerSecond(r.Wall) },
		func(r measure.Round) float64 { return r.PerSecond(r.CPU) },
	} {
		our, their := measure.Median(ours, rate), measure.Median(theirs, rate)
		fmt.Printf("%12.0f %12.0f %6.1fx ", our, their, our/their)
	}
	fmt.Printf("%12.5f\n", measure.Median(ours, func(r measure.Round) float64 { return float64(r.Allocations) / float64(r.Passes*r.Mutations) }))
	return nil
}
