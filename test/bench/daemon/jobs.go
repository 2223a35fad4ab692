package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/test/bench/measure"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

const usualPings = 100_000

// jobs times each command on three views, at a usual size and with ten times the vehicles and pings.
func (b *bench) jobs(ctx context.Context) error {
	printUsageHeader()
	if err := b.drainShape(ctx, shape{"warming up", fleet.Config{Vehicles: vehicles}, scaled(3 * usualPings), 0}); err != nil {
		return err
	}
	for _, size := range []int{1, 10} {
		if err := b.jobsAt(ctx, scaled(size*vehicles), scaled(size*usualPings)); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) jobsAt(ctx context.Context, vehicles, count int) error {
	f := newFleet(fleet.Config{Vehicles: vehicles}, count)
	keyspace, site, err := b.threeViews(ctx, f)
	if err != nil {
		return err
	}
	pings := slices.Collect(f.Pings(count))
	write := func(pings []fleet.Ping) func() error {
		return func() error {
			_, err := fleet.Write(ctx, b.Session, keyspace, slices.Values(pings))
			return err
		}
	}
	timed := func(name string, rows int, args ...string) func() error {
		return func() error { return b.timeCommand(ctx, site, fmt.Sprintf("%s, %d", name, rows), rows, args...) }
	}
	deleted := pings[:count/10]
	fmt.Printf("%d vehicles\n", vehicles)
	return inTurn(
		write(pings),
		timed("decode to JSON", count, "decode", "--table", keyspace+".telemetry", b.Node.CDCRaw),
		timed("fresh pings", count, "run", "--once"),
		timed("verify", count, "verify"),
		func() error { return timeStart(ctx, site) },
		write(lateUploads(pings, count/2)),
		timed("late pings", count/2, "run", "--once"),
		func() error {
			return cql.Each(ctx, deleted, func(ctx context.Context, p fleet.Ping) error {
				return b.Session.Query("DELETE FROM "+keyspace+".telemetry WHERE vehicle_id = ? AND bucket = ? AND event_time = ?", p.Vehicle, p.Bucket(), p.Time).ExecContext(ctx)
			})
		},
		timed("row deletes", len(deleted), "run", "--once"),
		func() error {
			renamed := strings.NewReplacer("name: ", "name: again_").Replace(rig.FleetSources(keyspace))
			site, err = b.site(ctx, rig.Options{Sources: renamed})
			return err
		},
		timed("backfill", count+count/2-len(deleted), "backfill", "--rate", "0"),
	)
}

// lateUploads returns what some vehicles buffered in the hour before their first pings, a vehicle at a time.
func lateUploads(pings []fleet.Ping, count int) []fleet.Ping {
	const buffered = 100
	late, random := make([]fleet.Ping, count), rand.New(rand.NewPCG(1, 1))
	for i := range late {
		if i%buffered == 0 {
			late[i] = pings[random.IntN(len(pings))]
			late[i].Time = late[i].Time.Add(-time.Hour)
		} else {
			late[i] = late[i-1]
		}
		late[i].Time, late[i].Lat = late[i].Time.Add(fleet.SlowInterval), late[i].Lat+0.001
	}
	return late
}

func (b *bench) timeCommand(ctx context.Context, site *rig.Site, name string, rows int, args ...string) error {
	if err := measure.AwaitQuiet(ctx, b.Bed); err != nil {
		return err
	}
	usage, err := measure.Command(ctx, b.Bed, site, args...)
	if err == nil {
		printUsage(name, rows, usage)
	}
	return err
}

func timeStart(ctx context.Context, site *rig.Site) error {
	started := time.Now()
	if err := site.Launch(); err != nil {
		return err
	}
	for code := 0; code != 200; code, _, _ = site.Get(ctx, "/readyz") {
		if time.Sleep(5 * time.Millisecond); time.Since(started) > time.Minute {
			return fmt.Errorf("the daemon is not ready:\n%s", site.LogTail())
		}
	}
	fmt.Printf("%-44s %9.2f\n", "start until ready", time.Since(started).Seconds())
	return site.Stop(ctx)
}
