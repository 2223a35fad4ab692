// Command simulate writes a simulated fleet's pings to Cassandra.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/spf13/cobra"

	"github.com/geotail/geotail/test/fleet"
)

type options struct {
	hosts                 []string
	keyspace, replication string
	fleet                 fleet.Config
	pings                 int
	rate                  float64
	duration              time.Duration
}

func main() {
	var o options
	cmd := &cobra.Command{
		Use:          "simulate",
		Short:        "Create the fleet's tables, register its vehicles and write their pings",
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE:         func(cmd *cobra.Command, _ []string) error { return simulate(cmd.Context(), o) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&o.hosts, "hosts", []string{"127.0.0.1:9042"}, "Cassandra nodes, as host or host:port")
	flags.StringVar(&o.keyspace, "keyspace", "fleet", "keyspace of the telemetry and vehicles tables")
	flags.StringVar(&o.replication, "replication", fleet.OneReplica, "replication of the keyspace, if it is new")
	flags.Uint64Var(&o.fleet.Seed, "seed", 1, "decides the vehicles and their routes")
	flags.IntVar(&o.fleet.Vehicles, "vehicles", 60_000, "size of the fleet")
	flags.IntVar(&o.fleet.Buses, "buses", 0, "vehicles that ping every 200 ms (default one in 300; -1 for none)")
	flags.IntVar(&o.pings, "pings", 0, "write this many pings, ending at the present, as fast as possible")
	flags.Float64Var(&o.rate, "rate", 0, "pings a second (default real time)")
	flags.DurationVar(&o.duration, "for", 0, "stop after this long (default at Ctrl-C)")
	cmd.MarkFlagsMutuallyExclusive("pings", "rate")
	cmd.MarkFlagsMutuallyExclusive("pings", "for")
	if cmd.Execute() != nil {
		os.Exit(1)
	}
}

func simulate(ctx context.Context, o options) error {
	if o.fleet.Vehicles < 1 || o.pings < 0 || o.rate < 0 || o.duration < 0 {
		return errors.New("--vehicles must be at least 1, and --pings, --rate and --for cannot be negative")
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()

	cluster := gocql.NewCluster(o.hosts...)
	cluster.Consistency = gocql.LocalQuorum
	cluster.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.RoundRobinHostPolicy())
	session, err := cluster.CreateSession()
	if err != nil {
		return fmt.Errorf("connect to Cassandra (see --hosts): %w", err)
	}
	defer session.Close()
	if err := fleet.CreateSchema(ctx, session, o.keyspace, o.replication); err != nil {
		return err
	}
	registered := fleet.New(o.fleet)
	if err := registered.Register(ctx, session, o.keyspace); err != nil {
		return err
	}

	began := time.Now()
	o.fleet.Start = began.Add(-time.Duration(float64(o.pings) / registered.Rate() * float64(time.Second)))
	written, err := write(ctx, session, fleet.New(o.fleet), o)
	took := time.Since(began)
	fmt.Printf("wrote %d pings in %s (%.0f a second)\n", written, took.Round(time.Millisecond), float64(written)/took.Seconds())
	return err
}

func write(ctx context.Context, session *gocql.Session, f *fleet.Fleet, o options) (int, error) {
	if o.pings > 0 {
		return fleet.Write(ctx, session, o.keyspace, f.Pings(o.pings))
	}
	if o.duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.duration)
		defer cancel()
	}
	return f.Live(ctx, session, o.keyspace, o.rate)
}
