package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

// shape is a backlog unlike the fleet's.
type shape struct {
	name  string
	fleet fleet.Config
	pings int
	// notes is the number of text columns that each ping has besides its own.
	notes int
}

// shapes drains each shape into three views, at two sizes.
func (b *bench) shapes(ctx context.Context) error {
	shapes := []shape{{"warming up", fleet.Config{Vehicles: vehicles}, scaled(3 * usualPings), 0}}
	for _, size := range []int{1, 10} {
		pings := scaled(size * usualPings)
		shapes = append(shapes,
			shape{"20 hot vehicles", fleet.Config{Vehicles: 20, Buses: 20}, pings, 0},
			shape{"a vehicle for each ping", fleet.Config{Vehicles: pings, Buses: -1}, pings, 0},
			shape{"rows of 30 columns", fleet.Config{Vehicles: vehicles}, pings / 5, 24})
	}
	return b.drainShapes(ctx, shapes)
}

func (b *bench) compressedLog(ctx context.Context) error {
	config := fleet.Config{Vehicles: vehicles}
	return b.drainShapes(ctx, []shape{
		{"warming up", config, scaled(3 * usualPings), 0}, {"the fleet", config, scaled(usualPings), 0}, {"the fleet", config, scaled(10 * usualPings), 0},
	})
}

func (b *bench) drainShapes(ctx context.Context, shapes []shape) error {
	printUsageHeader()
	for _, s := range shapes {
		if err := b.drainShape(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

func (b *bench) drainShape(ctx context.Context, s shape) error {
	f := newFleet(s.fleet, s.pings)
	keyspace, err := b.keyspace(ctx, f)
	if err != nil {
		return err
	}
	var columns, values string
	for i := range s.notes {
		columns, values = columns+fmt.Sprint(", note", i), values+fmt.Sprintf(", '%s'", strings.Repeat(fmt.Sprint(i%10), 40))
		if err := b.Session.Query(fmt.Sprintf("ALTER TABLE %s.telemetry ADD note%d text", keyspace, i)).ExecContext(ctx); err != nil {
			return err
		}
	}
	site, err := b.site(ctx, rig.Options{Sources: rig.FleetSources(keyspace), RealCDCRaw: true})
	if err != nil {
		return err
	}
	insert := fmt.Sprintf("INSERT INTO %s.telemetry (vehicle_id, bucket, event_time, lat, lon, speed%s) VALUES (?, ?, ?, ?, ?, ?%s)", keyspace, columns, values)
	// Each vehicle's pings are written in order, as it would send them.
	lanes := cql.GroupBy(slices.Collect(f.Pings(s.pings)), func(p fleet.Ping) byte { return p.Vehicle[0] % 32 })
	if err := cql.Each(ctx, lanes, func(ctx context.Context, pings []fleet.Ping) (err error) {
		for i := 0; i < len(pings) && err == nil; i++ {
			p := pings[i]
			err = b.Session.Query(insert, p.Vehicle, p.Bucket(), p.Time, p.Lat, p.Lon, p.Speed).ExecContext(ctx)
		}
		return err
	}); err != nil {
		return err
	}
	// A compressed log shows a write only once it is synced, which a flush does.
	if err := b.settle(ctx); err != nil {
		return err
	}
	if err := b.timeCommand(ctx, site, fmt.Sprintf("%s, %d", s.name, s.pings), s.pings, "run", "--once"); err != nil {
		return err
	}
	if got := changes(site); got != s.pings {
		return fmt.Errorf("%d of %d pings were delivered", got, s.pings)
	}
	return nil
}
