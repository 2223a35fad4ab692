package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/geotail/geotail/test/bench/measure"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
	"github.com/geotail/geotail/test/servers"
)

// clusterFreshness times single pings on three nodes at RF 3, with a daemon beside each and then with one killed.
func clusterFreshness(ctx context.Context) error {
	const keyspace, rate = "fleet", 300
	set, err := servers.NewSet()
	if err != nil {
		return err
	}
	defer set.Close()
	cluster, err := set.Cluster(ctx, servers.ClusterOptions{Nodes: 3})
	if err != nil {
		return err
	}
	b := &bench{Bed: &rig.Bed{Set: set, Node: cluster.Nodes[0]}}
	f := newFleet(fleet.Config{Vehicles: vehicles / 10}, rate*300)
	var (
		sites []*rig.Site
		probe *rig.Probe
	)
	if err := inTurn(
		func() (err error) { b.Session, err = b.Node.Session(); return err },
		func() error {
			return fleet.CreateSchema(ctx, b.Session, keyspace, "{'class': 'SimpleStrategy', 'replication_factor': 3}")
		},
		func() error { return f.Register(ctx, b.Session, keyspace) },
	); err != nil {
		return err
	}
	for _, node := range cluster.Nodes {
		site, err := b.site(ctx, rig.Options{Node: node, RealCDCRaw: true, Sources: rig.FleetTables(keyspace)})
		if err == nil {
			err = site.Start(ctx)
		}
		if sites = append(sites, site); err != nil {
			return err
		}
	}
	if probe, err = rig.NewProbe(ctx, b.Session, keyspace); err != nil {
		return err
	}
	phase := func(name string, length time.Duration) func() error {
		return func() error {
			_, delays, err := timePings(ctx, probe, 0, length)
			if err == nil {
				fmt.Printf("%-28s %4d pings: p50 %.0f ms, p99 %.0f ms, worst %.0f ms\n", name, len(delays),
					measure.Millis(measure.Percentile(delays, 50)), measure.Millis(measure.Percentile(delays, 99)), measure.Millis(slices.Max(delays)))
			}
			return err
		}
	}
	return whileWriting(ctx, b.Session, keyspace, f, rate, func() error {
		return inTurn(
			phase("warming up", scaled(20*time.Second)),
			phase("three daemons", scaled(40*time.Second)),
			func() error { sites[2].Kill(); return nil },
			phase("one killed", 15*time.Second))
	})
}
