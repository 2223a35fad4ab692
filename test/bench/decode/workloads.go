package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/servers"
)

const keyspace = "bench"

// workload fills most of one segment with single-row inserts to a table of its name.
type workload struct {
	name   string
	create string
	write  func(context.Context, *gocql.Session) error
}

const wideColumns = 80

var workloads = []workload{
	{"telemetry", fleet.Schema(keyspace, fleet.OneReplica)[1], func(ctx context.Context, session *gocql.Session) error {
		return fleet.New(fleet.Config{Vehicles: 60_000}).WriteN(ctx, session, keyspace, 200_000)
	}},
	generated("wide", 20_000, wideDefinitions(), func(r *rand.Rand) (values []any) {
		for range wideColumns / 4 {
			values = append(values, r.NormFloat64(), r.Int32N(1000), r.Int64(), word(r))
		}
		return values
	}),
	generated("collections", 40_000, []string{"samples list<double>", "tags set<text>", "counts map<text, int>"}, func(r *rand.Rand) []any {
		samples, tags, counts := []float64{}, []string{}, map[string]int32{}
		for range 8 {
			samples, tags = append(samples, r.NormFloat64()), append(tags, word(r))
			counts[word(r)] = r.Int32N(1000)
		}
		return []any{samples, tags, counts}
	}),
}

func word(r *rand.Rand) string { return fmt.Sprint("state-", r.IntN(500)) }

func wideDefinitions() (definitions []string) {
	for i := range wideColumns {
		definitions = append(definitions, fmt.Sprintf("sensor_%02d %s", i, []string{"double", "int", "bigint", "text"}[i%4]))
	}
	return definitions
}

func generated(name string, rows int, definitions []string, values func(*rand.Rand) []any) workload {
	insert := "INSERT INTO " + keyspace + "." + name + " (device, at"
	for _, definition := range definitions {
		insert += ", " + strings.Fields(definition)[0]
	}
	insert += ") VALUES (?, ?" + strings.Repeat(", ?", len(definitions)) + ")"
	create := fmt.Sprintf("CREATE TABLE %s.%s (device int, at timestamp, %s, PRIMARY KEY (device, at)) WITH cdc = true", keyspace, name, strings.Join(definitions, ", "))
	return workload{name, create, func(ctx context.Context, session *gocql.Session) error {
		random := rand.New(rand.NewPCG(1, 0))
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(128)
		for range rows {
			row := append([]any{random.Int32N(1000), time.Now()}, values(random)...)
			group.Go(func() error { return session.Query(insert, row...).ExecContext(ctx) })
		}
		return group.Wait()
	}}
}

// record has a node write one segment for each workload, and moves it to dir/WORKLOAD. The catalog comes last.
func record(ctx context.Context, node *servers.Cassandra, dir string) error {
	session, err := node.Session()
	if err != nil {
		return err
	}
	exec := func(statement string) error { return session.Query(statement).ExecContext(ctx) }
	// Dropping a table closes the active segment.
	closeSegment := func() error {
		return errors.Join(exec("CREATE TABLE "+keyspace+".dropped (k int PRIMARY KEY)"), exec("DROP TABLE "+keyspace+".dropped"))
	}
	if err := exec(fleet.Schema(keyspace, fleet.OneReplica)[0]); err != nil {
		return err
	}
	for _, w := range workloads {
		if err := errors.Join(exec(w.create), closeSegment(), w.write(ctx, session), closeSegment()); err != nil {
			return err
		}
		if err := takeSegment(ctx, node.CDCRaw, filepath.Join(dir, w.name)); err != nil {
			return err
		}
	}
	reader, err := cql.Connect(ctx, config.Cassandra{Hosts: []string{node.Host}, Port: node.Port, Timeout: config.Duration(time.Minute)}, zap.NewNop())
	if err != nil {
		return err
	}
	defer reader.Close()
	catalog, err := reader.Catalog(ctx)
	if err != nil {
		return err
	}
	text, err := catalog.MarshalJSON()
	return errors.Join(err, os.WriteFile(filepath.Join(dir, catalogFile), text, 0o644))
}

func takeSegment(ctx context.Context, cdcRaw, dir string) error {
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		indexes, _ := filepath.Glob(filepath.Join(cdcRaw, "*_cdc.idx"))
		i := slices.IndexFunc(indexes, func(path string) bool {
			index, _ := os.ReadFile(path)
			return strings.HasSuffix(string(index), "COMPLETED")
		})
		if i < 0 {
			continue
		}
		if len(indexes) > 1 {
			return errors.New("a workload does not fit in one segment")
		}
		segment := strings.TrimSuffix(indexes[i], "_cdc.idx") + ".log"
		data, err := os.ReadFile(segment)
		return errors.Join(err, os.Remove(indexes[i]), os.RemoveAll(dir), os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, filepath.Base(segment)), data, 0o644))
	}
	return ctx.Err()
}
